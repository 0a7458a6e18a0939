// The words for products.
#include <array>
#include <cmath>

#include "core/dtype.hpp"
#include "core/product_problem.hpp"
#include "core/word_reader.hpp"

namespace cliffless {
namespace {

/// One operand, with the letter that options call it by.
struct Role {
  char letter;
  Operand ProductProblem::*operand;
  Index ProductProblem::*rows;
  Index ProductProblem::*cols;
};

std::array<Role, 3> roles_of(ProductOp op) {
  const std::string_view letters = op == ProductOp::linear ? "xwy" : "abc";
  return {{{letters[0], &ProductProblem::a, &ProductProblem::m, &ProductProblem::k},
           {letters[1], &ProductProblem::b, &ProductProblem::k, &ProductProblem::n},
           {letters[2], &ProductProblem::c, &ProductProblem::m, &ProductProblem::n}}};
}

/// Matrices one after another, by rows or by columns, with `leading` between those (0: no gap).
Operand laid_out(const ProductProblem& p, const Role& role, bool by_columns, Index leading) {
  const Index rows = p.*role.rows;
  const Index cols = p.*role.cols;
  Operand operand{.dtype = (p.*role.operand).dtype, .conjugate = (p.*role.operand).conjugate};
  if (p.packed && role.operand == &ProductProblem::b) return operand;
  if (leading == 0) leading = by_columns ? rows : cols;
  operand.row_stride = by_columns || rows == 1 ? 1 : leading;
  operand.col_stride = by_columns && cols > 1 ? leading : 1;
  Index stride = p.op == ProductOp::linear && role.operand == &ProductProblem::b
                     ? 0
                     : leading * (by_columns ? cols : rows);
  for (int axis = p.batch.size() - 1; axis >= 0; --axis) {
    operand.batch_strides[axis] = stride;
    stride *= p.batch[axis];
  }
  return operand;
}

/// `linear` reads W by rows, which is B by columns.
bool by_columns_unless_told(ProductOp op, const Role& role) {
  return op == ProductOp::linear && role.operand == &ProductProblem::b;
}

/// Returns the operand's letter in the layout, and appends any option that its strides need.
char spell_layout(const ProductProblem& p, const Role& role, std::string& options) {
  const Operand& operand = p.*role.operand;
  const bool usual = by_columns_unless_told(p.op, role);
  for (const bool gaps : {false, true}) {
    for (const bool by_columns : {usual, !usual}) {
      const Index leading = by_columns ? operand.col_stride : operand.row_stride;
      if (gaps && (leading < p.*(by_columns ? role.rows : role.cols) || leading < 1)) continue;
      if (operand != laid_out(p, role, by_columns, gaps ? leading : 0)) continue;
      if (gaps) options += concat(":ld", role.letter, '=', leading);
      return by_columns == usual ? 'n' : 't';
    }
  }
  Dims strides;
  for (int axis = 0; axis < p.batch.size(); ++axis) strides.push_back(operand.batch_strides[axis]);
  strides.push_back(operand.row_stride);
  strides.push_back(operand.col_stride);
  options += concat(":s", role.letter, '=', joined(strides));
  return 'n';
}

class Parser : WordReader {
 public:
  using WordReader::WordReader;

  ProductProblem parse(ProductOp op) {
    const std::vector<std::string_view> parts = WordReader::parts();
    p_.op = op;
    if (parts.size() < 3)
      fail("write ", p_.name(), ":TYPE:MxNxK, such as ", p_.name(), ":f32:512x512x512");
    p_.packed = p_.op == ProductOp::linear;
    p_.b.dtype = type(parts[1], p_.op == ProductOp::linear);
    p_.a.dtype = p_.c.dtype = p_.op == ProductOp::linear ? DType::f32 : p_.b.dtype;
    const Dims sizes = numbers(parts[2], 1);
    if (sizes.size() != 1 && sizes.size() != 3) fail("the size '", parts[2], "' is not MxNxK");
    p_.m = sizes[0];
    p_.n = sizes[sizes.size() / 2];
    p_.k = sizes.back();
    for (std::size_t i = 3; i < parts.size(); ++i) option(parts[i]);
    if (p_.packed && p_.accumulator_type() == DType::f64)
      fail("packed weights do not go with f64; add :unpacked");
    if (!is_complex(p_.c.dtype) && (is_complex(p_.a.dtype) || is_complex(p_.b.dtype)))
      fail("c must be complex if a or b is");
    for (const Operand* x : {&p_.a, &p_.b}) {
      if (x->conjugate && !is_complex(x->dtype)) fail("only a complex operand has a conjugate");
    }
    for (std::size_t i = 0; i < 3; ++i) lay_out(roles_of(p_.op)[i], layouts_[i]);
    if (is_quantized(p_.b.dtype)) check_quantized();
    simplify(p_);
    return p_;
  }

 private:
  struct Layout {
    bool transposed = false;
    Index leading = 0;
    Dims strides;
  };

  DType type(std::string_view name, bool weights = false) const {
    const std::optional<DType> dtype = parse_dtype(name);
    const bool complex = p_.op == ProductOp::matmul;
    if (!dtype || !(is_real(*dtype) || (complex && is_complex(*dtype)) ||
                    (weights && is_quantized(*dtype)))) {
      fail("the type '", name, "' is not one of f32, f64, f16, bf16", complex ? ", c64, c128" : "",
           weights ? ", " + quantized_names() : "");
    }
    return *dtype;
  }

  void check_quantized() const {
    const Index block = block_size(p_.b.dtype);
    if (p_.k % block != 0) fail("K must be a multiple of ", block, " for ", p_.b.dtype);
    if (p_.accumulator_type() == DType::f64) fail("quantized weights do not go with f64");
    if (!p_.packed && (p_.b.row_stride != 1 || (p_.n > 1 && p_.b.col_stride % block != 0))) {
      fail("rows of quantized weights are contiguous, and whole blocks apart");
    }
  }

  void option(std::string_view text) {
    if (text == "strict" || text == "relaxed") {
      p_.accuracy = text == "strict" ? Accuracy::strict : Accuracy::relaxed;
    } else if (p_.op == ProductOp::linear && (text == "packed" || text == "unpacked")) {
      p_.packed = text == "packed";
    } else if ((text.size() == 2 || text.size() == 3) &&
               text.find_first_not_of("nt") == std::string_view::npos) {
      for (std::size_t i = 0; i < text.size(); ++i) layouts_[i].transposed = text[i] == 't';
    } else if (const auto pair = split(text, '='); pair.size() != 2 || !setting(pair[0], pair[1])) {
      fail_option(text);
    }
  }

  bool setting(std::string_view name, std::string_view value) {
    if (name == "conj" && (value == "a" || value == "b" || value == "ab")) {
      p_.a.conjugate = value != "b";
      p_.b.conjugate = value != "a";
      return true;
    }
    if (name == "batch") {
      p_.batch = numbers(value, 1);
      if (p_.batch.size() > kMaxBatchRank) fail("a batch has at most 6 axes");
      return true;
    }
    for (std::size_t i = 0; i < 3; ++i) {
      const Role role = roles_of(p_.op)[i];
      if (name == concat(role.letter)) {
        (p_.*role.operand).dtype = type(value);
      } else if (name == concat("ld", role.letter) && numbers(value, 1).size() == 1) {
        layouts_[i].leading = numbers(value)[0];
      } else if (name == concat('s', role.letter)) {
        layouts_[i].strides = numbers(value);
      } else {
        continue;
      }
      return true;
    }
    return false;
  }

  void lay_out(const Role& role, const Layout& layout) {
    const bool by_columns = layout.transposed != by_columns_unless_told(p_.op, role);
    const Index line = p_.*(by_columns ? role.rows : role.cols);
    if (layout.leading != 0 && layout.leading < line)
      fail("ld", role.letter, " must be at least ", line);
    double elements = static_cast<double>(greater(line, layout.leading)) *
                      static_cast<double>(p_.*(by_columns ? role.cols : role.rows));
    for (const Index extent : p_.batch) elements *= static_cast<double>(extent);
    if (elements > static_cast<double>(kLargest)) fail(role.letter, " has more than 2^40 elements");
    Operand& operand = p_.*role.operand = laid_out(p_, role, by_columns, layout.leading);
    if (layout.strides.empty()) return;
    const int rank = p_.batch.size();
    if (layout.strides.size() != rank + 2) fail('s', role.letter, " needs ", rank + 2, " strides");
    double reach = std::abs(static_cast<double>(layout.strides[rank]) *
                            static_cast<double>(p_.*role.rows - 1)) +
                   std::abs(static_cast<double>(layout.strides[rank + 1]) *
                            static_cast<double>(p_.*role.cols - 1));
    for (int axis = 0; axis < rank; ++axis) {
      operand.batch_strides[axis] = layout.strides[axis];
      reach += std::abs(static_cast<double>(layout.strides[axis]) *
                        static_cast<double>(p_.batch[axis] - 1));
      if (by_columns_unless_told(p_.op, role) && layout.strides[axis] != 0)
        fail("w cannot change along a batch");
    }
    if (reach > static_cast<double>(kLargest)) fail(role.letter, " spans more than 2^40 elements");
    operand.row_stride = layout.strides[rank];
    operand.col_stride = layout.strides[rank + 1];
  }

  ProductProblem p_;
  std::array<Layout, 3> layouts_;
};

}  // namespace

std::string ProductProblem::word() const {
  const ProductProblem& p = *this;
  const bool linear = p.op == ProductOp::linear;
  std::string layout;
  std::string options;
  if (!p.batch.empty()) options += ":batch=" + joined(p.batch);
  for (const Role& role : roles_of(p.op)) {
    const DType dtype = (p.*role.operand).dtype;
    if (role.operand != &ProductProblem::b && dtype != (linear ? DType::f32 : p.b.dtype)) {
      options += concat(':', role.letter, '=', dtype);
    }
    layout += spell_layout(p, role, options);
  }
  if (p.a.conjugate || p.b.conjugate)
    options += concat(":conj=", p.a.conjugate ? "a" : "", p.b.conjugate ? "b" : "");
  if (layout.back() == 'n') layout.pop_back();
  return concat(linear ? "linear:" : "matmul:", p.b.dtype, ':', joined({p.m, p.n, p.k}),
                layout == "nn" ? "" : ':' + layout, options, linear && !p.packed ? ":unpacked" : "",
                p.accuracy == Accuracy::relaxed ? ":relaxed" : "");
}

ProductProblem ProductProblem::parse(std::string_view word) {
  return Parser(word).parse(word.starts_with("linear") ? ProductOp::linear : ProductOp::matmul);
}

}  // namespace cliffless

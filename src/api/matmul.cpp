#include <algorithm>
#include <cliffless/matmul.hpp>

#include "api/checks.hpp"
#include "api/placement.hpp"
#include "api/product.hpp"
#include "core/text.hpp"
#include "cpu/dense/small.hpp"
#include "cpu/dense/tiny.hpp"
#include "cpu/targets.hpp"
#include "plan/planner.hpp"
#include "platform/float_mode.hpp"
#include "platform/settings.hpp"

namespace cliffless {
namespace {

/// A matrix of `dtype` on the CPU that is contiguous along `axis`, in lines that ascend and do not
/// overlap.
template <class Void>
bool is_plain(const BasicView<Void>& view, DType dtype, int axis = 1) {
  const Index stride = view.strides[1 - axis];
  return view.dtype == dtype && view.rank() == 2 && view.strides.size() == 2 &&
         view.strides[axis] == 1 && stride >= (view.shape[1 - axis] == 1 ? 0 : view.shape[axis]) &&
         stride < 1 << 30 && view.device.kind == Device::Kind::cpu && view.data != nullptr &&
         view.offset == 0;
}

/// Of plain matrices, with elements of `size` bytes.
bool are_apart(const View& input, const MutableView& output, std::uintptr_t size) {
  const auto begin = [](const auto& view) { return reinterpret_cast<std::uintptr_t>(view.data); };
  const auto end = [&](const auto& view) {
    const auto reach = [&](int axis) {
      return (static_cast<std::uintptr_t>(view.shape[axis]) - 1) * view.strides[axis];
    };
    return begin(view) + (reach(0) + reach(1) + 1) * size;
  };
  return end(input) <= begin(output) || end(output) <= begin(input);
}

/// Runs a tiny product whose arguments are plainly right. Anything else takes the long way.
template <class T>
bool try_tiny(const View& a, const View& b, const MutableView& c, double alpha, double beta) {
  const Index m = c.shape[0];
  const Index n = c.shape[1];
  const Index k = a.shape[1];
  if (!is_plain(a, c.dtype) || !is_plain(b, c.dtype) || !is_plain(c, c.dtype) ||
      !cpu::is_tiny(m, n, k) || a.shape[0] != m || b.shape[0] != k || b.shape[1] != n) {
    return false;
  }
  if (!are_apart(a, c, sizeof(T)) || !are_apart(b, c, sizeof(T)) || settings().verbose)
    return false;
  const cpu::GemmKernel<T>& kernel = cpu::best_target().routines<T>().gemm;
  const StandardFloatMode mode;
  asm volatile("" : "+m"(alpha), "+m"(beta));  // They are narrowed only in that mode.
  const cpu::Block<T> block{
      m,
      n,
      k,
      static_cast<const T*>(a.data),
      a.strides[0],
      {b.data, b.strides[0], kernel.nr},
      {static_cast<T*>(c.data), c.strides[0], static_cast<T>(alpha), static_cast<T>(beta)}};
  kernel.multiply[c.dtype](block, nullptr);
  return true;
}

/// The length of a vector of `dtype` on the CPU with no gaps, or of a matrix that is one along
/// `axis`; otherwise 0.
Index length_of(const View& view, DType dtype, int axis) {
  const int rank = view.rank();
  if (view.dtype != dtype || view.strides.size() != rank || view.conjugate ||
      view.device.kind != Device::Kind::cpu || view.data == nullptr || view.offset != 0 ||
      (rank != 1 && (rank != 2 || view.shape[1 - axis] != 1)))
    return 0;
  if (rank == 1) axis = 0;
  return view.strides[axis] == 1 ? view.shape[axis] : 0;
}

/// The same for a small dot product, of vectors or of a row and a column.
template <class T>
bool try_dot(const View& a, const View& b, const MutableView& c, double alpha, double beta) {
  const Index k = length_of(a, c.dtype, 1);
  const Index size = (is_complex(c.dtype) ? 2 : 1) * Index{sizeof(T)};
  if (!cpu::is_small_dot(k, size) || length_of(b, c.dtype, 0) != k ||
      c.rank() != a.rank() + b.rank() - 2 || c.strides.size() != c.rank() ||
      std::ranges::count(c.shape, 1) != c.rank() || c.conjugate || c.data == nullptr ||
      c.device.kind != Device::Kind::cpu || c.offset != 0)
    return false;
  const auto is_apart = [&](const View& input) {
    const auto output = reinterpret_cast<std::uintptr_t>(c.data);
    const auto begin = reinterpret_cast<std::uintptr_t>(input.data);
    return output + size <= begin || begin + k * size <= output;
  };
  if (!is_apart(a) || !is_apart(b) || settings().verbose || has_small_tunings()) return false;
  const StandardFloatMode mode;
  asm volatile("" : "+m"(alpha), "+m"(beta));
  return cpu::run_small_dot<T>(
      a.data, b.data, k, is_complex(c.dtype),
      {static_cast<T*>(c.data), 1, static_cast<T>(alpha), static_cast<T>(beta)});
}

/// The same for other small products, whose inputs may be column-major.
[[gnu::noinline]] bool try_small(const View& a, const View& b, const MutableView& c, double alpha,
                                 double beta) {
  const DType type = c.dtype;
  if (!cpu::may_be_small(c.shape[0], c.shape[1], a.shape[1]) ||
      !(is_plain(a, type) || is_plain(a, type, 0)) || !is_plain(c, type) ||
      !(is_plain(b, type) || is_plain(b, type, 0)) || a.conjugate || b.conjugate || c.conjugate ||
      a.shape[0] != c.shape[0] || b.shape[1] != c.shape[1] || b.shape[0] != a.shape[1] ||
      (part_of(type) != DType::f32 && part_of(type) != DType::f64) || settings().verbose ||
      has_small_tunings())
    return false;
  const auto operand = [&](const auto& view) {
    return Operand{type, view.strides[0], view.strides[1]};
  };
  ProductProblem problem{.device = {},
                         .m = c.shape[0],
                         .n = c.shape[1],
                         .k = a.shape[1],
                         .batch = {},
                         .a = operand(a),
                         .b = operand(b),
                         .c = operand(c)};
  simplify(problem);
  const Index size = size_of(type);
  if (!are_apart(a, c, size) || !are_apart(b, c, size)) return false;
  const StandardFloatMode mode;
  return cpu::run_if_small(problem,
                           {.a = a.data, .b = b.data, .c = c.data, .alpha = alpha, .beta = beta});
}

[[gnu::noinline]] void plan_and_run(const View& a, const View& b, const MutableView& output,
                                    std::complex<double> alpha, std::complex<double> beta,
                                    const Options& options) {
  const View c = output;
  const Named named_a{"matmul", "a", a};
  const Named named_b{"matmul", "b", b};
  const Named named_c{"matmul", "the output", c};
  for (const Named* argument : {&named_a, &named_b, &named_c}) check_numbers(*argument);
  if (!is_complex(c.dtype) && (is_complex(a.dtype) || is_complex(b.dtype))) {
    refuse("matmul: ", a.dtype, " times ", b.dtype, " is complex, but the output has type ",
           c.dtype);
  }
  if (!is_complex(c.dtype) && !(is_zero(alpha.imag()) && is_zero(beta.imag())))
    refuse("matmul: alpha or beta is complex, but the output has type ", c.dtype);
  if (const Dims shape = matmul_shape(a.shape, b.shape); c.shape != shape) {
    refuse("matmul: shapes ", a.shape, " and ", b.shape, " give ", shape,
           ", but the output has shape ", c.shape);
  }
  const int threads = allowed_threads("matmul", options);
  Placement placement("matmul", options, {&a, &b, &c});
  if (is_empty(c.shape)) return placement.finish();
  check_distinct(named_c);
  check_apart(named_c, named_a);
  check_apart(named_c, named_b);
  if (c.conjugate) {
    alpha = std::conj(alpha);
    beta = std::conj(beta);
  }
  const bool multiplies = !is_zero(alpha.real()) || !is_zero(alpha.imag());
  const View& left = placement.input(named_a, multiplies);
  const View& right = placement.input(named_b, multiplies);
  const View& result = placement.output(named_c, !is_zero(beta.real()) || !is_zero(beta.imag()));
  ProductArguments arguments = arguments_of(left, right, result);
  arguments.alpha = alpha.real();
  arguments.beta = beta.real();
  arguments.beta_imag = beta.imag();
  if (!is_zero(alpha.imag())) {
    arguments.alpha = 1;
    arguments.complex_alpha = {alpha.real(), alpha.imag()};
  }
  placement.run(describe_product(ProductOp::matmul, left, right, result, options.accuracy),
                arguments, threads);
}

}  // namespace

Dims matmul_shape(const Dims& a, const Dims& b) {
  if (a.empty() || b.empty()) {
    refuse("matmul: shapes ", a, " and ", b, " include a scalar; scale with alpha instead");
  }
  if (const Index inner = b[std::max(b.size() - 2, 0)]; a.back() != inner) {
    refuse("matmul: shapes ", a, " and ", b, " do not fit: a has ", a.back(), " columns and b has ",
           inner, " rows");
  }
  Dims shape;
  for (int back = std::max(a.size(), b.size()); back > 2; --back) {
    const Index in_a = back <= a.size() ? a[a.size() - back] : 1;
    const Index in_b = back <= b.size() ? b[b.size() - back] : 1;
    if (in_a != in_b && in_a != 1 && in_b != 1) {
      refuse("matmul: shapes ", a, " and ", b, " have batch sizes ", in_a, " and ", in_b,
             ", which do not broadcast");
    }
    shape.push_back(in_a == 1 ? in_b : in_a);
  }
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

void matmul(const View& a, const View& b, const MutableView& c, double alpha, double beta,
            const Options& options) {
  if (options.plan.empty() && options.threads >= 0 && options.threads <= kMaxThreads &&
      !is_zero(alpha) && !asks_for_device(options)) {
    if (c.dtype == DType::f32 && try_tiny<float>(a, b, c, alpha, beta)) return;
    if (c.dtype == DType::f64 && try_tiny<double>(a, b, c, alpha, beta)) return;
    if (part_of(c.dtype) == DType::f32 && try_dot<float>(a, b, c, alpha, beta)) return;
    if (part_of(c.dtype) == DType::f64 && try_dot<double>(a, b, c, alpha, beta)) return;
    if (try_small(a, b, c, alpha, beta)) return;
  }
  plan_and_run(a, b, c, alpha, beta, options);
}

void matmul(const View& a, const View& b, const MutableView& c, std::complex<double> alpha,
            std::complex<double> beta, const Options& options) {
  if (is_zero(alpha.imag()) && is_zero(beta.imag()))
    return matmul(a, b, c, alpha.real(), beta.real(), options);
  plan_and_run(a, b, c, alpha, beta, options);
}

}  // namespace cliffless

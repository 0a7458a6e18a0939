#include "cpu/dense/stack.hpp"

#include "cpu/matrix.hpp"
#include "platform/parallel.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

/// With this many rows, a product has repaid reading the shared operand.
constexpr Index kAmpleRows = 128;
/// A smaller shared operand is read again from L1. Between groups the threads meet, which needs
/// more.
constexpr Index kLeastSharedBytes = 32 << 10;
constexpr Index kLeastSharedBytesInGroups = 512 << 10;

}  // namespace

void Stack::arrange() {
  const ProductProblem& p = problem_;
  const auto sharing = [&](const Operand& operand) {
    Index count = 1;
    for (int axis = 0; axis < p.batch.size(); ++axis)
      count *= operand.batch_strides[axis] == 0 ? p.batch[axis] : 1;
    return count;
  };
  shares_b_ = p.op == ProductOp::linear || sharing(p.b) * p.n >= sharing(p.a) * p.m;
  sharing_ = sharing(shared());
  if (sharing_ == 1) return;
  // When A is shared, rows and columns here are those of the transposed product.
  const Index rows = shares_b_ ? p.m : p.n;
  const Index cols = shares_b_ ? p.n : p.m;
  const Operand& own = shares_b_ ? p.a : p.b;
  const Index least = sharing_ == p.batch_count() ? kLeastSharedBytes : kLeastSharedBytesInGroups;
  if (rows >= kAmpleRows || bytes_of(shared().dtype, p.k * cols) < least) return;

  // C is written in place if its rows go on at one stride from each product to the next.
  Index c_stride = shares_b_ ? p.c.row_stride : p.c.col_stride;
  Index below = rows;
  for (int axis = p.batch.size() - 1; axis >= 0; --axis) {
    if (shared().batch_strides[axis] != 0) continue;
    if (below == 1) c_stride = p.c.batch_strides[axis];
    scatters_ |= p.c.batch_strides[axis] != below * c_stride;
    below *= p.batch[axis];
  }
  const Index copied =
      rows * (bytes_of(own.dtype, p.k) + (scatters_ ? bytes_of(p.c.dtype, cols) : 0));
  const Index room = (Scratch::kOperandsLimit - kCacheLine) / copied;
  if (room < 2 || 4 * copied > bytes_of(shared().dtype, p.k * cols)) return;
  together_ = even_piece(sharing_, room, 1);

  ProductProblem& flat = flat_.emplace(p);
  flat.batch = {};
  for (Operand* operand : {&flat.a, &flat.b, &flat.c}) operand->batch_strides = {};
  if (shares_b_) {
    flat.m *= together_;
    flat.a.row_stride = p.k;
    flat.a.col_stride = 1;
    flat.c.row_stride = scatters_ ? cols : c_stride;
    flat.c.col_stride = scatters_ ? 1 : p.c.col_stride;
  } else {
    flat.n *= together_;
    flat.b.row_stride = 1;
    flat.b.col_stride = p.k;
    flat.c.row_stride = scatters_ ? 1 : p.c.row_stride;
    flat.c.col_stride = scatters_ ? cols : c_stride;
  }
}

Index Stack::offset(const Operand& operand, Index group, Index item) const {
  Index elements = 0;
  for (int axis = problem_.batch.size() - 1; axis >= 0; --axis) {
    Index& index = shared().batch_strides[axis] == 0 ? item : group;
    elements += index % problem_.batch[axis] * operand.batch_strides[axis];
    index /= problem_.batch[axis];
  }
  return elements;
}

void Stack::run_turns(const ProductArguments& arguments, const Context& context, int threads,
                      Solve solve) const {
  const ProductProblem& p = problem_;
  const Index rows = shares_b_ ? p.m : p.n;
  const Index cols = shares_b_ ? p.n : p.m;
  const Operand& own = shares_b_ ? p.a : p.b;
  const Index own_bytes = round_up(bytes_of(own.dtype, together_ * rows * p.k), kCacheLine);
  const Index bytes = own_bytes + (scatters_ ? bytes_of(p.c.dtype, together_ * rows * cols) : 0);
  const Scratch scratch(Scratch::Use::operands, bytes);
  const Matrix gathered{scratch.data(), own.dtype, p.k, 1};
  const Matrix results{scratch.data() + own_bytes, p.c.dtype, cols, 1};
  const bool reads_c = !is_zero(arguments.beta) || !is_zero(arguments.beta_imag);
  const int copiers = bytes >= 256 << 10 ? threads : 1;

  ProductProblem flat = *flat_;
  for (Index group = 0; group < p.batch_count() / sharing_; ++group) {
    for (Index first = 0; first < sharing_; first += together_) {
      const auto part = [&](const Operand& operand, const void* data, Index item) {
        Matrix matrix = matrix_of(operand, data);
        matrix.data += bytes_of(operand.dtype, offset(operand, group, first + item));
        return shares_b_ ? matrix : matrix.transposed();
      };
      const Index count = lesser(sharing_ - first, together_);
      const auto for_each_item = [&](auto visit) {
        parallel_for(context, copiers, copiers, [&](Index task) {
          for (Index i = count * task / copiers; i < count * (task + 1) / copiers; ++i) visit(i);
        });
      };
      for_each_item([&](Index i) {
        copy(part(own, shares_b_ ? arguments.a : arguments.b, i), rows, p.k,
             gathered.from(i * rows, 0));
        if (scatters_ && reads_c)
          copy(part(p.c, arguments.c, i), rows, cols, results.from(i * rows, 0));
      });
      ProductArguments turn = arguments;
      (shares_b_ ? flat.m : flat.n) = count * rows;
      turn.a = shares_b_ ? gathered.data : part(p.a, arguments.a, 0).data;
      turn.b = shares_b_ ? part(p.b, arguments.b, 0).data : gathered.data;
      turn.c = (scatters_ ? results : part(p.c, arguments.c, 0)).writable();
      solve(flat, turn);
      if (!scatters_) continue;
      for_each_item(
          [&](Index i) { copy(results.from(i * rows, 0), rows, cols, part(p.c, arguments.c, i)); });
    }
  }
}

}  // namespace cliffless::cpu

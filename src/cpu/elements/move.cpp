#include "cpu/elements/move.hpp"

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/copy_bytes.hpp"
#include "core/scalar.hpp"
#include "cpu/costs.hpp"

namespace cliffless::cpu {
namespace {

/// Elements that go through the stack at once, where rows are short or have gaps.
constexpr Index kGathered = 1024;

template <class Bits>
void copy_as(const Matrix& from, Index rows, Index cols, const Matrix& to) {
  constexpr Index kPiece = 16 / sizeof(Bits);
  const auto* source = reinterpret_cast<const Bits*>(from.data);
  auto* target = reinterpret_cast<Bits*>(to.writable());
  const auto each_row = [&, in = from.row_stride, out = to.row_stride](auto copy) {
    for (Index i = 0; i < rows; ++i) copy(source + i * in, target + i * out);
  };
  const auto copy_strided = [&](auto in, auto out) {
    each_row([=](const Bits* __restrict a, Bits* __restrict b) {
      for (Index j = 0; j < cols; ++j) write_as(b + j * out, read_as<Bits>(a + j * in));
    });
  };
  const std::integral_constant<Index, 1> forward;
  if (from.col_stride == 1 && to.col_stride == 1 && cols >= kPiece) {
    each_row([=](const Bits* a, Bits* b) {
      for (Index j = 0; j < cols; j += kPiece)
        copy_bytes(b + lesser(j, cols - kPiece), a + lesser(j, cols - kPiece), 16);
    });
  } else if (from.col_stride == -1 && to.col_stride == 1) {
    copy_strided(std::integral_constant<Index, -1>{}, forward);
  } else {
    copy_strided(from.col_stride, to.col_stride);
  }
}

/// Between separate matrices of one type.
void copy_bits(const Matrix& from, Index rows, Index cols, const Matrix& to) {
  if (cols < 4 && rows > cols) return copy_bits(from.transposed(), cols, rows, to.transposed());
  const Index size = from.element_size();
  (size == 1   ? copy_as<std::uint8_t>
   : size == 2 ? copy_as<std::uint16_t>
   : size == 4 ? copy_as<std::uint32_t>
               : copy_as<std::uint64_t>)(from, rows, cols, to);
}

bool is_one_run(const Matrix& matrix, Index rows, Index cols) {
  return matrix.col_stride == 1 && (rows == 1 || matrix.row_stride == cols);
}

Index half_stage_bytes(DType dtype, Index rows, Index cols) {
  return (round_up(rows, 16) + 16) * (round_up(cols, 16) + 16) * size_of(dtype);
}

}  // namespace

bool is_column_major(const Matrix& matrix, Index rows, Index cols) {
  return rows > 1 && matrix.row_stride != 0 &&
         (cols == 1 || std::abs(matrix.row_stride) < std::abs(matrix.col_stride));
}

void convert_rows(const ElementRoutines& routines, const Matrix& from, Index rows, Index cols,
                  const Matrix& to, ConvertFlags flags) {
  const auto convert = routines.convert[float_index(from.dtype)][float_index(to.dtype)];
  const Index least = Index{4} * routines.lanes;
  const CpuModel& model = cpu_model();
  flags.streams = static_cast<std::uint8_t>(model.conversion_streams);
  flags.prefetch_into_l1 = model.prefetch.into_l1;
  flags.prefetch_distance = static_cast<std::int16_t>(
      flags.non_temporal ? model.prefetch.streamed_conversion : model.prefetch.conversion);
  if (is_one_run(from, rows, cols) && is_one_run(to, rows, cols)) cols *= std::exchange(rows, 1);
  if (from.col_stride == 1 && to.col_stride == 1 && cols >= least)
    return convert({from.data, from.row_stride}, rows, cols, {to.writable(), to.row_stride}, flags);

  alignas(kCacheLine) std::array<std::byte, kGathered * sizeof(double)> gathered;
  alignas(kCacheLine) std::array<std::byte, kGathered * sizeof(double)> converted;
  if (rows == 1 && from.col_stride == 1 && to.col_stride == 1) {
    std::memset(gathered.data(), 0, least * from.element_size());
    std::memcpy(gathered.data(), from.data, cols * from.element_size());
    convert({gathered.data(), 0}, 1, least, {converted.data(), 0}, {flags.saturate});
    std::memcpy(to.writable(), converted.data(), cols * to.element_size());
    return;
  }
  const Index band = greater(kGathered / cols, 1);
  for (Index i = 0; i < rows; i += band) {
    for (Index j = 0; j < cols; j += kGathered) {
      const Index height = lesser(rows - i, band);
      const Index width = lesser(cols - j, kGathered);
      const Index count = height * width;
      Matrix source = from.from(i, j);
      const Matrix target = to.from(i, j);
      if (count < least || !is_one_run(source, height, width)) {
        if (count < least) std::memset(gathered.data(), 0, least * from.element_size());
        const Matrix dense{gathered.data(), from.dtype, width, 1};
        copy_bits(std::exchange(source, dense), height, width, dense);
      }
      if (count >= least && is_one_run(target, height, width)) {
        convert({source.data, 0}, 1, count, {target.writable(), 0}, flags);
      } else {
        convert({source.data, 0}, 1, greater(count, least), {converted.data(), 0},
                {flags.saturate});
        copy_bits({converted.data(), to.dtype, width, 1}, height, width, target);
      }
    }
  }
}

double convert_rows_cost(const Coefficients& cost, const ElementRoutines& routines,
                         const Matrix& from, Index rows, Index cols, const Matrix& to) {
  const double count = to_double(rows * cols);
  // Rounding to 8 bits takes twice the instructions.
  double cycles = count * cost.converted_vector * (to.element_size() == 1 ? 2 : 1) / routines.lanes;
  const bool vectors =
      from.col_stride == 1 && to.col_stride == 1 && cols >= Index{4} * routines.lanes;
  for (const Matrix* side : {&from, &to}) {
    if (is_one_run(*side, rows, cols)) continue;
    cycles += cost.converted_row * to_double(rows);
    // Short rows are gathered four elements or more at a time.
    if (!vectors) cycles += count * cost.strided_element / (side->col_stride == 1 ? 4 : 1);
  }
  return cycles;
}

bool transposes_as_stored(const ElementRoutines& routines, const Matrix& from, Index rows,
                          Index cols) {
  const Index size = from.element_size();
  return from.row_stride == 1 && rows * size >= Index{4} * routines.lanes &&
         cols >= transposed_band(size);
}

Index Stage::bytes(DType dtype, Index rows, Index cols) {
  return 2 * half_stage_bytes(dtype, rows, cols);
}

Stage::Stage(const ElementRoutines& routines, DType dtype, Index rows, Index cols, Index stride,
             std::byte* memory)
    : routines_(routines), rows_(rows), cols_(cols), own_{memory, dtype, stride, 1} {}

Matrix Stage::flipped(const Matrix& other) const {
  return {own_.data + half_stage_bytes(own_.dtype, rows_, cols_), own_.dtype,
          stride_like(other.transposed(), rows_), 1};
}

void Stage::transpose(const Matrix& from, Index rows, Index cols, const Matrix& to) const {
  const auto run = [&]<class T>(T) {
    routines_.in<T>().transpose({reinterpret_cast<const T*>(from.data), from.row_stride}, rows,
                                cols, {reinterpret_cast<T*>(to.writable()), to.row_stride});
  };
  own_.dtype == DType::f64 ? run(double{}) : run(float{});
}

void Stage::read(const Matrix& from) const {
  if (!is_column_major(from, rows_, cols_))
    return convert_rows(routines_, from, rows_, cols_, own_);
  if (reads_as_stored(from)) {
    return routines_.transpose[std::countr_zero(static_cast<unsigned>(from.element_size()))](
        {from.data, from.col_stride}, cols_, rows_, {own_.writable(), own_.row_stride});
  }
  const Matrix between = flipped(from);
  convert_rows(routines_, from.transposed(), cols_, rows_, between);
  transpose(between, cols_, rows_, own_);
}

void Stage::write(const Matrix& to, ConvertFlags flags) const {
  if (!is_column_major(to, rows_, cols_))
    return convert_rows(routines_, own_, rows_, cols_, to, flags);
  const Matrix between = flipped(to);
  transpose(own_, rows_, cols_, between);
  convert_rows(routines_, between, cols_, rows_, to.transposed(), flags);
}

double Stage::read_cost(const CpuModel& model, const Matrix& from) const {
  const Coefficients& cost = model.cost;
  if (!is_column_major(from, rows_, cols_) || !reads_as_stored(from)) return write_cost(cost, from);
  const Index size = own_.element_size();
  // Each band writes a piece of every row, and a round stride leaves those fewer cache sets.
  const Index stride = own_.row_stride * size;
  const bool crowded =
      2 * rows_ * greater(stride & -stride, lesser(stride, kCacheLine)) > model.caches.l1;
  return (cost.transposed_piece + (crowded ? cost.stage_conflict : 0)) *
             to_double(round_up(cols_, transposed_band(size)) * ceil_div(rows_ * size, 16)) +
         cost.converted_row * to_double(cols_);
}

double Stage::write_cost(const Coefficients& cost, const Matrix& to) const {
  if (!is_column_major(to, rows_, cols_))
    return convert_rows_cost(cost, routines_, to, rows_, cols_, own_);
  const Index side = Index{4} * routines_.lanes / own_.element_size();
  const Matrix between{nullptr, own_.dtype, stride_like(to.transposed(), rows_), 1};
  const Index shortest = lesser(rows_, cols_);
  const bool picks = routines_.line_wide() && own_.dtype == DType::f32 && shortest <= kMostPicked;
  const double moves =
      picks ? to_double(shortest * shortest * ceil_div(greater(rows_, cols_), side))
            : cost.staged_vector * to_double(round_up(rows_, side) * ceil_div(cols_, side));
  return convert_rows_cost(cost, routines_, to.transposed(), cols_, rows_, between) + moves;
}

}  // namespace cliffless::cpu

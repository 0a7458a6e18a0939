// The launches that prepare operands for cuBLASLt, and that make C of what it leaves.
#pragma once

#include <bit>

#include "gpu/family.hpp"

namespace cliffless::gpu::cuda {

/// A matrix on the device.
struct Block {
  Index address;
  Operand x;
  Index rows;
  Index cols;

  Block turned() const { return {address, transposed(x), cols, rows}; }
  void* data() const { return std::bit_cast<void*>(address); }
};

/// In these, `to` lies by rows or by columns, each a multiple of 8 apart.
void convert_block(Stream& stream, const Block& from, const Block& to);
/// Into as many planes of bf16 as `planes_of` says, which are `apart` bytes apart
/// (kernels/planes.cu).
void split_block(Stream& stream, const Block& from, const Block& to, Index apart);
/// `from` is quantized, of K rows. `to` lies by rows.
void expand_block(Stream& stream, const Block& from, bool packed, const Block& to);
/// Each row of bf16 becomes f16 (kernels/shifts.h), and its shift goes to the ints at `shifts`.
void scale_rows(Stream& stream, const Block& from, const Block& to, Index shifts);

/// These make the job's C, with all that the arguments add, from f32 sums that lie by rows, a row's
/// length rounded up to 8 apart.
///
/// `planes` such matrices lie one after another, and are added.
void finish_sums(Stream& stream, const Job& job, ProductArguments arguments, const Block& sums,
                 Index planes = 1);
/// The sums are of A's planes, one below the other, times B's, side by side. Each plane has a
/// multiple of 8 lines.
void join_sums(Stream& stream, Job job, const ProductArguments& arguments, const Block& sums,
               Index a_planes, Index b_planes);
/// The sums are of scaled operands.
void rescale_sums(Stream& stream, Job job, const ProductArguments& arguments, const Block& sums,
                  Index a_shifts, Index b_shifts);

}  // namespace cliffless::gpu::cuda

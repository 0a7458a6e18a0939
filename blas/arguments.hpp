// Checks the arguments in the reference's order.
#pragma once

#include "routines.hpp"

namespace cliffless::blas {

/// Whether the rows of op(X) are contiguous.
inline bool by_rows(int layout, int op) {
  return (layout == kRowMajor) == (op == kPlain || op == kConjugate);
}

/// The outputs of a batch must follow each other, or lie side by side within the leading dimension.
bool outputs_overlap(const Gemm& g);

/// Each reports the first bad argument, if there is one.
bool is_refused(const Entry& entry, const Gemm& g);
bool is_refused(const Entry& entry, const Gemv& g);
bool is_refused(const Entry& entry, const Syrk& s);
bool is_refused(const Entry& entry, const GemmGroups& groups);

}  // namespace cliffless::blas

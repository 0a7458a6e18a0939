#include "arguments.hpp"

#include <algorithm>

namespace cliffless::blas {
namespace {

bool is_layout(int flag) { return flag == kRowMajor || flag == kColumnMajor; }
bool is_op(int flag) { return flag >= kPlain && flag <= kConjugate; }

bool is_short(const Stored& x, bool rows_first, Index rows, Index cols) {
  return x.leading < std::max<Index>(rows_first ? cols : rows, 1);
}

/// The place of the first that is true, from 1, or 0.
int first_of(std::initializer_list<bool> faults) {
  const bool* found = std::ranges::find(faults, true);
  return found == faults.end() ? 0 : static_cast<int>(found - faults.begin()) + 1;
}

/// `position` is in CBLAS's list, which has the layout first, or 0 if all is well.
bool refuses(const Entry& entry, int position) {
  if (position != 0) report(entry, entry.cblas ? position : position - 1);
  return position != 0;
}

}  // namespace

bool outputs_overlap(const Gemm& g) {
  if (g.count <= 1 || g.m <= 0 || g.n <= 0) return false;
  const Index length = g.layout == kRowMajor ? g.n : g.m;
  const Index lines = g.layout == kRowMajor ? g.m : g.n;
  const auto spans = [&](Index room, Index count, Index step) {
    return static_cast<double>(room - length) >=
           static_cast<double>(count - 1) * static_cast<double>(step);
  };
  return !spans(g.c.stride, lines, g.c.leading) &&
         !(g.c.stride >= length && spans(g.c.leading, g.count, g.c.stride));
}

bool is_refused(const Entry& entry, const Gemm& g) {
  const int fault = first_of({!is_layout(g.layout), !is_op(g.op_a), !is_op(g.op_b), g.m < 0,
                              g.n < 0, g.k < 0, is_short(g.a, by_rows(g.layout, g.op_a), g.m, g.k),
                              g.a.stride < 0, is_short(g.b, by_rows(g.layout, g.op_b), g.k, g.n),
                              g.b.stride < 0, is_short(g.c, g.layout == kRowMajor, g.m, g.n),
                              g.batched && (g.c.stride < 0 || outputs_overlap(g)), g.count < 0});
  // A call that is not strided has a count only as the size of a group.
  constexpr int kSingle[] = {0, 1, 2, 3, 4, 5, 6, 9, 0, 11, 0, 14, 0, 16};
  constexpr int kBatched[] = {0, 1, 2, 3, 4, 5, 6, 9, 10, 12, 13, 16, 17, 18};
  return refuses(entry, (g.batched ? kBatched : kSingle)[fault]);
}

bool is_refused(const Entry& entry, const Gemv& g) {
  constexpr int kPositions[] = {0, 1, 2, 3, 4, 7, 9, 12};
  return refuses(entry, kPositions[first_of({!is_layout(g.layout), !is_op(g.op), g.m < 0, g.n < 0,
                                             is_short(g.a, g.layout == kRowMajor, g.m, g.n),
                                             g.x.leading == 0, g.y.leading == 0})]);
}

bool is_refused(const Entry& entry, const Syrk& s) {
  const bool hermitian = entry.variant == Variant::hermitian;
  const bool known_op = s.op == kPlain || (s.op == kTransposed && !hermitian) ||
                        (s.op == kAdjoint && (hermitian || !is_complex(entry.dtype)));
  constexpr int kPositions[] = {0, 1, 2, 3, 4, 5, 8, 11};
  return refuses(
      entry, kPositions[first_of({!is_layout(s.layout),
                                  s.triangle != kUpper && s.triangle != kLower, !known_op, s.n < 0,
                                  s.k < 0, is_short(s.a, by_rows(s.layout, s.op), s.n, s.k),
                                  is_short(s.c, true, s.n, s.n)})]);
}

bool is_refused(const Entry& entry, const GemmGroups& groups) {
  for (Index i = 0; i < groups.count; ++i) {
    if (is_refused(entry, groups.group(i))) return true;
  }
  return refuses(entry, groups.count < 0 ? 15 : 0);
}

}  // namespace cliffless::blas

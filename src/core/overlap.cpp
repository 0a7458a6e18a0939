#include "core/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "core/arithmetic.hpp"

namespace cliffless {
namespace {

/// Decides whether a number is a sum of steps, each taken between 0 and `most` times.
class BoundedSum {
 public:
  void add(Index step, Index most) {
    if (step == 0 || most == 0) return;
    int place = 0;
    while (place < count_ && terms_[place].step > step) ++place;
    if (place < count_ && terms_[place].step == step) {
      terms_[place].most += most;
      return;
    }
    for (int i = count_++; i > place; --i) terms_[i] = terms_[i - 1];
    terms_[place] = {step, most};
  }

  bool may_reach(Index total) {
    for (int i = count_ - 1; i >= 0; --i) {
      terms_[i].reach = terms_[i + 1].reach + terms_[i].step * terms_[i].most;
      terms_[i].divisor = std::gcd(terms_[i + 1].divisor, terms_[i].step);
    }
    return search(0, total);
  }

 private:
  struct Term {
    Index step = 0;
    Index most = 0;
    Index reach = 0;    // The largest sum of this term and the later ones.
    Index divisor = 0;  // What divides all their steps.
  };

  bool search(int first, Index total) {
    if (first == count_) return total == 0;
    const Term& term = terms_[first];
    if (total < 0 || total > term.reach || total % term.divisor != 0) return false;
    const Index rest = terms_[first + 1].reach;
    for (Index times = lesser(term.most, total / term.step);
         times >= 0 && total - times * term.step <= rest; --times) {
      if (--budget_ < 0 || search(first + 1, total - times * term.step)) return true;
    }
    return false;
  }

  std::array<Term, 2 * kMaxRank + 2> terms_;  // Longest step first, then an empty term.
  int count_ = 0;
  int budget_ = 1 << 20;
};

/// The addresses of a view's first and last bytes.
struct Span {
  Index first;
  Index last;
};

Span span_of(const View& view) {
  const Index size = size_of(view.dtype);
  const auto origin = reinterpret_cast<std::intptr_t>(view.data);
  Span span{origin, origin + size - 1};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Index reach = (view.shape[axis] - 1) * view.strides[axis] * size;
    (reach < 0 ? span.first : span.last) += reach;
  }
  return span;
}

[[gnu::noinline]] bool may_meet(const View& a, const View& b, Index distance) {
  // A byte that both hold is some steps of a above a's first, and some of b below b's last.
  BoundedSum sum;
  for (const View* view : {&a, &b}) {
    const Index size = size_of(view->dtype);
    sum.add(1, size - 1);
    for (int axis = 0; axis < view->rank(); ++axis) {
      if (view->shape[axis] > 1) {
        sum.add(std::abs(view->strides[axis]) * size, view->shape[axis] - 1);
      }
    }
  }
  return sum.may_reach(distance);
}

/// Whether two elements coincide whose indices first differ on `axis`.
bool may_repeat_along(const View& view, int axis) {
  const Index step = std::abs(view.strides[axis]);
  BoundedSum sum;
  sum.add(step, view.shape[axis] - 2);
  Index total = -step;
  for (int later = axis + 1; later < view.rank(); ++later) {
    if (view.shape[later] == 1) continue;
    sum.add(std::abs(view.strides[later]), 2 * (view.shape[later] - 1));
    total += std::abs(view.strides[later]) * (view.shape[later] - 1);
  }
  return sum.may_reach(total);
}

/// The usual case: each axis steps over all that the axes with shorter steps cover.
bool is_nested(const View& view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    const Index step = std::abs(view.strides[axis]);
    Index covered = 0;
    for (int other = 0; other < view.rank(); ++other) {
      if (other != axis && view.shape[other] > 1 && std::abs(view.strides[other]) <= step) {
        covered += std::abs(view.strides[other]) * (view.shape[other] - 1);
      }
    }
    if (step <= covered) return false;
  }
  return true;
}

}  // namespace

bool may_overlap(const View& a, const View& b) {
  const Span in_a = span_of(a);
  const Span in_b = span_of(b);
  if (in_a.last < in_b.first || in_b.last < in_a.first) return false;
  return may_meet(a, b, in_b.last - in_a.first);
}

bool may_overlap_itself(const View& view) {
  if (is_nested(view)) return false;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && may_repeat_along(view, axis)) return true;
  }
  return false;
}

}  // namespace cliffless

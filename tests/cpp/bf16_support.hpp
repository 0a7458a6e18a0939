#pragma once

#include <cmath>

#include "support.hpp"

namespace cliffless::test {

using Values = std::vector<double>;

/// x·wᵀ in f32, with the weights packed or not.
inline std::string bytes_of_linear(const Guarded& x, const Guarded& w, bool packed,
                                   const Options& options, Values* values = nullptr) {
  const Guarded y(DType::f32, {x.view().shape[0], w.view().shape[0]}, {NAN});
  packed ? linear(x.view(), pack(w.view()), y.view(), {}, options)
         : linear(x.view(), w.view(), y.view(), {}, options);
  if (values != nullptr) *values = y.values();
  return y.bytes();
}

/// Random signs and digits, with exponents from `least` to `most`, and a zero now and then.
inline Values spread(Dice& dice, Index count, Index least, Index most) {
  Values values;
  while (std::ssize(values) < count) {
    const double digits = dice.one_in(9) ? 0 : static_cast<double>(dice.between(128, 255));
    values.push_back(std::ldexp(dice.one_in(2) ? digits : -digits,
                                static_cast<int>(dice.between(least, most)) - 7));
  }
  return values;
}

/// The rows of x and of w. By turns they are ordinary numbers; those on either side of
/// `may_be_subnormal`; and ordinary ones with one subnormal product among them.
inline std::pair<Values, Values> near_subnormals(Dice& dice, int round, Index m, Index n, Index k) {
  const Index least = round % 3 == 1 ? dice.between(-66, -52) : -20;
  const Values a = spread(dice, m * k, least, least + 6);
  Values b = spread(dice, n * k, least, least + 6);
  if (round % 3 == 2) {
    const Index row = dice.between(0, n - 1) * k;
    std::fill_n(b.begin() + row, k, 0);
    b[row + dice.between(0, k - 1)] = 0x1p-131;
  }
  return {a, b};
}

inline Guarded in_either_order(Dice& dice, const Dims& shape, const Values& values) {
  Guarded x(DType::bf16, shape, dice.one_in(3) ? Dims{1, shape[0]} : Dims{shape[1], 1},
            Placement::ends_at_guard, 0);
  x.fill(values);
  return x;
}

}  // namespace cliffless::test

// The constants of softmax's exponential and logarithm. docs/accuracy.md derives their errors.
#pragma once

namespace cliffless {

template <class T>
struct ExpConstants;

template <>
struct ExpConstants<float> {
  static constexpr int kMantissa = 23;
  static constexpr int kExponentBias = 127;
  /// Exponentials come multiplied by 2 to this power, so that none that matters is subnormal.
  static constexpr int kLift = 40;
  /// From here on, subtracting the peak is exact for every value that matters.
  static constexpr float kLarge = 256;
  /// Adding this rounds a number under kLarge so that multiples of kLn2High add to it exactly.
  static constexpr float kSplitter = 0x1.8p10F;
  static constexpr float kLn2High = 0x1.62e4p-1F;
  static constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  /// Minimax fits, from the highest power: e^r within 2^-28, and 2^f within 2^-18.4.
  static constexpr float kPrecise[] = {
      0x1.6a4e90p-10F, 0x1.12397ep-7F, 0x1.5558aep-5F, 0x1.555492p-3F, 0x1.fffffcp-2F, 1, 1};
  static constexpr float kCheap[] = {0x1.3a03d8p-7F, 0x1.c9fc7ap-5F, 0x1.ec0374p-3F, 0x1.62e12cp-1F,
                                     1};
  static constexpr int kLogTerms = 4;
};

template <>
struct ExpConstants<double> {
  static constexpr int kMantissa = 52;
  static constexpr int kExponentBias = 1023;
  static constexpr int kLift = 64;
  static constexpr double kLarge = 2048;
  static constexpr double kSplitter = 0x1.8p13;
  static constexpr double kLn2High = 0x1.62e42fefa4p-1;
  static constexpr double kLn2Low = -0x1.8432a1b0e2634p-43;
  /// Taylor's series.
  static constexpr double kPrecise[] = {1.0 / 6227020800,
                                        1.0 / 479001600,
                                        1.0 / 39916800,
                                        1.0 / 3628800,
                                        1.0 / 362880,
                                        1.0 / 40320,
                                        1.0 / 5040,
                                        1.0 / 720,
                                        1.0 / 120,
                                        1.0 / 24,
                                        1.0 / 6,
                                        0.5,
                                        1,
                                        1};
  static constexpr int kLogTerms = 10;
};

}  // namespace cliffless

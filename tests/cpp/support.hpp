#pragma once

#include <gtest/gtest.h>

#include <cliffless/cliffless.hpp>
#include <random>
#include <string>
#include <vector>

#include "core/function_ref.hpp"
#include "core/text.hpp"
#include "measure/tensor.hpp"

namespace cliffless {
class Kernel;
}

namespace cliffless::test {

inline constexpr std::array kRealDTypes = {DType::f32, DType::f64, DType::f16, DType::bf16};

/// Where the suite runs: CLIFFLESS_TEST_DEVICE, or the CPU.
Device tested_device();
inline bool on_device() { return tested_device() != Device{}; }
inline bool on_cuda() { return tested_device().kind == Device::Kind::cuda; }
/// On tests/emulation/cuda.
bool on_emulated_cuda();
inline Options tested(Options options = {}) {
  options.device = tested_device();
  return options;
}
/// Parameters of a plan that only the CPU's kernels have.
inline std::string for_cpu(const std::string& parameters) { return on_device() ? "" : parameters; }

/// Where an operand lies among inaccessible pages.
enum class Placement { ends_at_guard, starts_at_guard, misaligned };

/// A tensor of random values between inaccessible pages.
class Guarded {
 public:
  Guarded(DType dtype, const Dims& shape, const Dims& strides, Placement placement,
          std::uint64_t seed);
  /// Row-major and with these values; a single value fills it.
  Guarded(DType dtype, const Dims& shape, const std::vector<double>& values);

  const MutableView& view() const { return view_; }
  void fill(const std::vector<double>& values) const;
  /// Puts each at a seeded place.
  void sprinkle(const std::vector<double>& values, std::uint64_t seed) const;
  void make_read_only() const;
  /// In row-major order; a complex element is two values.
  std::vector<double> values() const;
  std::string bytes() const;
  /// All the accessible memory, with the elements blanked.
  std::string surroundings() const;

 private:
  void for_each_part(FunctionRef<void(Index)> visit) const;

  std::shared_ptr<std::byte> mapping_;
  std::byte* open_ = nullptr;
  Index open_bytes_ = 0;
  MutableView view_;
};

/// A tensor as the tested device's own memory, with the same strides and no byte to spare. A CPU
/// device or an emulated one works on the guarded pages themselves. A misaligned tensor stays in
/// host memory, for the library to copy.
class Placed {
 public:
  Placed(const Guarded& host, Placement placement);

  /// Brings back what the device has written.
  void fetch() const;

  MutableView view;

 private:
  std::span<std::byte> host_;
  std::shared_ptr<void> memory_;
};

struct Call {
  Options options{};
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
  /// For `linear`.
  std::optional<DType> bias{};
  Placement placement = Placement::ends_at_guard;
  Index most_terms = Index{1} << 40;
  /// Each takes the place of one value of A, and one of B unless that is quantized.
  std::vector<double> special_values{};
};

/// Runs the problem that `word` spells on random, read-only inputs. Expects every element to be
/// within the error bound and the gaps in the output to be untouched. Returns the output's bytes.
std::string expect_right(const std::string& word, const Call& call = {});

/// Whether a forced plan can solve it.
bool applies(const std::string& word, const std::string& plan);

/// The families of the target or device under test that can solve it.
std::vector<std::string> kernels_for(const std::string& word);

/// The kernels under test that take a real product by the classical algorithm. On the CPU, it is
/// one of the types that their micro-kernel's record names.
std::vector<const Kernel*> real_product_kernels();

/// Whether it is among the kernels under test.
inline bool has_matrix_unit() {
  return std::ranges::count(kernels_for("matmul:bf16:64"), "matrix") > 0;
}

/// Expects std::invalid_argument with all of `words` in its message.
void expect_refusal(FunctionRef<void()> call, const std::vector<std::string>& words);

/// Expects a child process to run `body` without a failure.
void expect_in_child(FunctionRef<void()> body);

/// Seeded choices, the same with any standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  Index between(Index least, Index most) {
    return least + static_cast<Index>(engine_() % (most - least + 1));
  }
  bool one_in(Index count) { return between(1, count) == 1; }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace cliffless::test

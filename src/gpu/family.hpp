// A device's kernels as records of the table. A Family is one source with its parameters; it says
// what a plan needs of a device, and DeviceKernel does the rest.
#pragma once

#include <cstring>

#include "core/dtype.hpp"
#include "core/kernel.hpp"
#include "gpu/device.hpp"
#include "gpu/program.hpp"

namespace cliffless::gpu {

/// A family reads a plan's values as a struct with a field for each parameter.
using Values = decltype(Plan::values);
template <class Fields>
Fields fields_of(const Values& values) {
  static_assert(sizeof(Fields) <= sizeof(Values));
  Fields fields;
  std::memcpy(&fields, values.data(), sizeof fields);
  return fields;
}
template <class Fields>
Values values_of(const Fields& fields) {
  Values values{};
  std::memcpy(values.data(), &fields, sizeof fields);
  return values;
}

/// All of a Job but its device.
struct JobFields {
  ProductProblem p;
  bool swapped;
  /// The reals in a number, and the bytes in a real, of the sums.
  Index parts;
  Index real_bytes;
  struct Pass {
    bool converts = false;
    bool in_place = false;
    bool saturate = false;
    bool log = false;
    bool zero_masked_rows = false;
  };
  /// Empty for a product.
  std::optional<Pass> pass{};
  const AttentionProblem* attention = nullptr;
  /// On CUDA: whether every A and B starts at a multiple of 16 bytes.
  bool a_aligned = true;
  bool b_aligned = true;

  /// As in Call and Launch.
  struct More {
    const void* memory = nullptr;
    Index offset = 0;
    Operand x{};
  };
  std::array<More, 3> more{};
  const void* workspace = nullptr;
  std::array<Index, 7> own{};
};

/// A problem on a device, as its kernel sees it.
struct Job : JobFields {
  Job(const DeviceInfo& on, const JobFields& like) : JobFields(like), device(on) {}
  /// If `swapped`, the product of the transposes. Packed real weights have their strides.
  Job(const DeviceInfo& on, const ProductProblem& problem, bool swapped);
  /// A pass from one tensor to another has x as its A and y as its C, and K is 1.
  Job(const DeviceInfo& on, const ConvertProblem& problem);
  Job(const DeviceInfo& on, const SoftmaxProblem& problem);
  /// Attention has q, k and y as its A, B and C. The batch counts groups, and M is a group's rows.
  Job(const DeviceInfo& on, const AttentionProblem& problem);

  /// The native lanes on a CPU, and on a GPU those of a 16-byte access.
  Index lanes() const;
  /// On CUDA, twice as many if that makes 16 bytes of the rows of a 16-bit operand.
  Index lanes_along(const Operand& x, Index rows) const;
  bool quantized() const { return is_quantized(p.b.dtype); }
  /// The steps that it takes to move a vector of `w` lanes whose numbers are `stride` apart.
  double access(DType dtype, Index stride, Index w) const;

  const DeviceInfo& device;
};

Operand transposed(Operand x);

/// Whether every stride but that of the columns, which is 1, is a multiple of `run`.
bool has_rows_in_runs(const Operand& x, Index rows, Index run);

/// What a plan takes.
struct Shape {
  /// Why it cannot be, or null.
  const char* refusal = nullptr;
  /// In a group.
  Index threads = 1;
  Index local_bytes = 0;
  /// A group's share of C.
  Index tile_m = 1;
  Index tile_n = 1;
  /// One thread's work, in the cycles of a CPU whose vectors have the plan's width.
  double steps = 0;
  /// Of a family that has its own `run`, the device's.
  double cycles = 0;
  /// The groups that share each tile.
  Index splits = 1;
};

struct Family {
  std::string_view name;
  /// As Program::text.
  std::string_view text;
  /// Of a source, the first is w, the lanes in a vector.
  std::span<const Parameter> parameters;
  bool (*serves)(const Problem& problem);
  /// May be null.
  const char* (*unsupported)(const Job& job);
  /// From the device's type and limits.
  Values (*usual)(const Job& job);
  Shape (*shape)(const Job& job, const Values& values);
  /// The source's other macros; may be null.
  void (*add_settings)(const Job& job, Program& program);
  /// For a family that has no source, but launches others.
  void (*run)(Stream& stream, const Job& job, const Values& values,
              const ProductArguments& arguments) = nullptr;
  /// As Kernel::caveat; may be null.
  std::string (*caveat)(const Job& job, const Values& values) = nullptr;
};

/// Family::serves for products.
inline bool is_product(const Problem& problem) { return problem.is<ProductProblem>(); }

/// What a launch costs a GPU however small it is.
inline constexpr double kLaunchCycles = 4000;

/// A kernel with fixed geometry, which a family's `run` launches. It is in no table.
constexpr Family helper(std::string_view name, std::string_view text,
                        std::span<const Parameter> parameters,
                        Shape (*shape)(const Job&, const Values&),
                        void (*add_settings)(const Job&, Program&) = nullptr) {
  return {name, text, parameters, nullptr, nullptr, nullptr, shape, add_settings};
}

/// For CUDA to move each operand once, with `busy` multiprocessors.
double memory_cycles(const Job& job, double busy);

/// Of the family's usual plan.
double usual_cycles(const Family& family, const Job& job);

/// A product is turned round if that is cheaper.
Job job_for(const Family& family, const DeviceInfo& device, const Problem& problem);

constexpr double steps_of(Index count) { return static_cast<double>(count); }

/// Halves `value` until it is at most `most`, or 1.
constexpr Index halved_to(Index value, Index most) {
  while (value > 1 && value > most) value /= 2;
  return value;
}

/// The least power of two that is at least `wanted`, up to `most`.
constexpr Index covering(Index wanted, Index most) { return halved_to(most, 2 * wanted - 1); }

class DeviceKernel final : public Kernel {
 public:
  DeviceKernel(const DeviceInfo& device, const Family& family);

  std::span<const Parameter> parameters() const override { return family_.parameters; }
  bool has_threads() const override { return false; }
  bool serves(const Problem& problem) const override { return family_.serves(problem); }
  const char* unsupported(const Problem& problem) const override;
  /// The usual plan, and those that differ from it in one parameter.
  void candidates(const Problem& problem, int threads,
                  FunctionRef<void(const Plan&)> offer) const override;
  const char* refusal(const Problem& problem, const Plan& plan) const override;
  /// That of the usual plan, and a little more for each step away from it: the model is good enough
  /// to choose a family, and the tuner does the rest.
  double cost(const Problem& problem, const Plan& plan) const override;
  Plan refit(const Plan& plan, const Problem& /*from*/, const Problem& /*to*/) const override {
    return plan;
  }
  /// Devices promise no particular bits.
  std::string_view order() const override { return "any"; }
  std::string caveat(const Problem& problem, const Plan& plan) const override;
  void run(const Problem& problem, const Plan& plan, const Arguments& arguments,
           const Context& context) const override;

 private:
  Job job_of(const Problem& problem) const { return job_for(family_, device_, problem); }

  const DeviceInfo& device_;
  const Family& family_;
  /// "w must be one of 1, 2, 4".
  std::vector<std::string> rules_;
};

/// For a problem that no kernel takes.
[[noreturn]] void refuse_on(const DeviceInfo& device, const Problem& problem);

}  // namespace cliffless::gpu

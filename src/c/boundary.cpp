#include "c/boundary.hpp"

#include <array>
#include <cliffless/device.hpp>
#include <cliffless/model.hpp>
#include <cliffless/options.hpp>
#include <cstdio>
#include <system_error>

#include "core/dtype.hpp"
#include "platform/per_thread.hpp"

namespace cliffless::c {
namespace {

static_assert(CLIFFLESS_MAX_RANK == kMaxRank && CLIFFLESS_INT4 == static_cast<int>(DType::int4));

/// Not a string, since it must also hold the news that memory has run out.
using LastError = std::array<char, 2048>;
constexpr const char* kNoMemory = "out of memory";

cliffless_status failed(cliffless_status status, const char* message) {
  if (auto* text = per_thread<LastError>())
    std::snprintf(text->data(), text->size(), "%s", message);
  return status;
}

}  // namespace

cliffless_status guarded(FunctionRef<void()> body) noexcept {
  // The room for the message is made now, while there may be memory.
  if (per_thread<LastError>() == nullptr) return CLIFFLESS_OUT_OF_MEMORY;
  try {
    body();
    return CLIFFLESS_OK;
  } catch (const std::invalid_argument& error) {
    return failed(CLIFFLESS_INVALID_ARGUMENT, error.what());
  } catch (const std::out_of_range& error) {
    return failed(CLIFFLESS_NOT_FOUND, error.what());
  } catch (const std::bad_alloc&) {
    return failed(CLIFFLESS_OUT_OF_MEMORY, kNoMemory);
  } catch (const DeviceMemoryError& error) {
    return failed(CLIFFLESS_OUT_OF_MEMORY, error.what());
  } catch (const DeviceError& error) {
    return failed(CLIFFLESS_DEVICE_ERROR, error.what());
  } catch (const FormatError& error) {
    return failed(CLIFFLESS_FORMAT_ERROR, error.what());
  } catch (const std::system_error& error) {
    return failed(CLIFFLESS_FILE_ERROR, error.what());
  } catch (const std::exception& error) {
    return failed(CLIFFLESS_OTHER_ERROR, error.what());
  } catch (...) {
    return failed(CLIFFLESS_OTHER_ERROR, "a callback threw an exception");
  }
}

DType dtype_from(const char* op, const char* name, cliffless_dtype dtype) {
  if (dtype < 0 || dtype >= kDTypes) refuse(op, ": ", name, " has the unknown dtype ", dtype);
  return static_cast<DType>(dtype);
}

Dims dims_from(const char* op, const char* name, std::int32_t rank, const std::int64_t* values) {
  if (rank < 0 || rank > kMaxRank)
    refuse(op, ": ", name, " has rank ", rank, "; use 0 to ", kMaxRank);
  Dims dims;
  while (dims.size() < rank) dims.push_back((&required(op, "shape", values))[dims.size()]);
  return dims;
}

Device device_from(const char* op, const char* name, std::int32_t kind, std::int32_t index) {
  if (kind < CLIFFLESS_CPU || kind > CLIFFLESS_OPENCL)
    refuse(op, ": ", name, " has the unknown device ", kind);
  return {static_cast<Device::Kind>(kind), index};
}

MutableView view_from(const char* op, const char* name, const cliffless_view* view) {
  const cliffless_view& given = required(op, name, view);
  MutableView result(given.data, dtype_from(op, name, given.dtype),
                     dims_from(op, name, given.rank, given.shape),
                     dims_from(op, name, given.rank, given.strides),
                     device_from(op, name, given.device, given.device_index));
  result.conjugate = given.conjugate != 0;
  result.offset = given.offset;
  return result;
}

cliffless_view view_for(const View& view) {
  cliffless_view result{};
  result.data = const_cast<void*>(view.data);
  result.dtype = static_cast<cliffless_dtype>(view.dtype);
  result.rank = view.rank();
  result.device = static_cast<std::int32_t>(view.device.kind);
  result.device_index = view.device.index;
  std::ranges::copy(view.shape, result.shape);
  std::ranges::copy(view.strides, result.strides);
  return result;
}

}  // namespace cliffless::c

using namespace cliffless;

const char* cliffless_last_error() {
  const auto* text = per_thread<c::LastError>();
  return text != nullptr ? text->data() : c::kNoMemory;
}

const char* cliffless_version() { return version().data(); }

const char* cliffless_dtype_name(cliffless_dtype dtype) {
  return name_of(static_cast<DType>(dtype < 0 ? 255 : std::min(dtype, 255))).data();
}

cliffless_view cliffless_view_of(const void* data, cliffless_dtype dtype, int32_t rank,
                                 const int64_t* shape) {
  const bool usable = rank >= 0 && rank <= kMaxRank && (rank == 0 || shape != nullptr);
  cliffless_view view =
      c::view_for(View(data, DType::f32, usable ? c::dims_from("", "", rank, shape) : Dims{}));
  view.dtype = dtype;
  view.rank = usable || shape != nullptr ? rank : -1;
  return view;
}

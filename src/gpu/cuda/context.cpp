#include "gpu/cuda/context.hpp"

#include <unistd.h>

#include "gpu/cuda/compiler.hpp"

namespace cliffless::gpu::cuda {
namespace {

/// What a pool keeps between calls: the usual plans' workspace, and cuBLASLt's.
constexpr std::uint64_t kKeptBytes = 320 << 20;

}  // namespace

int attribute_of(int device, int attribute) {
  int value = 0;
  return cu().DeviceGetAttribute(&value, attribute, device) == 0 ? value : 0;
}

Context::Context(const DeviceInfo& info, int device)
    : info_(info), device_(device), most_groups_(attribute_of(device, MAX_GRID_DIM_X)) {
  const OutsideCapture outside;
  check(cu().DevicePrimaryCtxRetain(&primary_, device), info, "make a context");
}

Context::Current::Current(const Context& context) {
  check(cu().CtxPushCurrent(context.primary_), context.info_, "use its context");
}

Context::Current::~Current() {
  Object popped = nullptr;
  cu().CtxPopCurrent(&popped);
}

Handle Context::own(Object object, Status (*release)(Object)) const {
  return {object, [primary = primary_, release](Object held) {
            if (held == nullptr || getpid() != cu().process || cu().CtxPushCurrent(primary) != 0)
              return;
            const OutsideCapture outside;
            release(held);
            cu().CtxPopCurrent(&held);
          }};
}

Object Context::Once::get(FunctionRef<Object()> make) {
  const std::lock_guard lock(mutex);
  if (object != nullptr) return object;
  const OutsideCapture outside;
  return object = make();
}

Object Context::function_of(const Program& program) {
  std::unique_lock lock(mutex_);
  Once& function = functions_[program.key()];
  lock.unlock();
  return function.get([&] { return build(info_, program); });
}

Object Context::library() {
  return library_.get([&] {
    Object handle = nullptr;
    const Status status = cublas().Create(&handle);
    if (status == STATUS_ALLOC_FAILED) check(ERROR_OUT_OF_MEMORY, info_, "start cuBLASLt");
    if (status != 0)
      throw DeviceError(concat(info_.title(), " cannot start cuBLASLt: status ", status));
    return handle;
  });
}

Object Context::pool() {
  return pool_.get([&] {
    Object pool = nullptr;
    if (attribute_of(device_, MEMORY_POOLS_SUPPORTED) == 0) return pool;
    const PoolProperties properties{
        MEM_ALLOCATION_TYPE_PINNED, 0, MEM_LOCATION_TYPE_DEVICE, info_.id.index, {}};
    check(cu().MemPoolCreate(&pool, &properties), info_, "make a pool");
    std::uint64_t kept = kKeptBytes;
    check(cu().MemPoolSetAttribute(pool, MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept), info_,
          "make a pool");
    return pool;
  });
}

}  // namespace cliffless::gpu::cuda

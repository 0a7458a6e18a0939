#pragma once

#include <functional>

#include "platform/affinity.hpp"

namespace cliffless {

/// Starts a detached thread that runs `body` on `cpus`, takes no signal meant for the process, and
/// may throw. Returns false if the system has no thread or no memory for it.
bool start_worker(const Cpus& cpus, std::function<void()> body);

}  // namespace cliffless

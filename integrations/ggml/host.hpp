// What the plug-in finds out about the program that has loaded it. A static one may show none of
// ggml's symbols, and then there is no CPU device to be had.
#pragma once

#include <exception>

#include "platform/openmp_team.hpp"
#include "tensors.hpp"

namespace cliffless::ggml {

/// `code` is an address in the library that is loading the plug-in.
void note_loader(const void* code);
/// llama.cpp's programs say on their command line how many threads they want.
void note_arguments(int count, char** arguments);
void note_threads(int threads);

/// Throws if the host says that its ggml has another version, such as "0.9.4".
void check_version(std::string_view ours);

/// Or null.
ggml_backend_dev_t cpu_device();
/// Whether it has a device that is neither the CPU nor an accelerator on it.
bool has_gpu();
/// Whether its CPU device was built with a feature, such as "AMX_INT8". True if that is not known.
bool may_have_feature(std::string_view name);

/// That of the CPU device, or null.
OpenMpTeam::Runtime openmp_runtime();
/// With the count that the host has asked for last. ggml tells none while a model is loaded.
OpenMpTeam team_for_packing();

void report(const char* name, const std::exception& error);

}  // namespace cliffless::ggml

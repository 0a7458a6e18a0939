// From a family's plan and a call's arguments to a program and its launches.
#pragma once

#include "gpu/family.hpp"

namespace cliffless::gpu {

inline Index groups_of(const Problem& p, const Shape& shape) {
  return p.batch_count() * ceil_div(p.m, shape.tile_m) * ceil_div(p.n, shape.tile_n);
}

Program program_of(const Family& family, const Job& job, const Values& values);

void launch(Stream& stream, const Family& family, const Job& job, const Values& values,
            const Arguments& arguments);

/// As Call holds it.
Index bits_of(double value, Index real_bytes);

}  // namespace cliffless::gpu

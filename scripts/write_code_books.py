"""Prints src/formats/code_books.hpp, from the grids that the gguf package decodes with."""

import textwrap

import numpy as np
from gguf import quants

print("""\
// The code books of GGUF's IQ formats, as scripts/write_code_books.py prints them. An entry is an
// octal digit for each weight, the first one last: the rank of its value among the format's few.
#pragma once

#include <cstdint>

namespace cliffless::formats::code_books {

// clang-format off""")
for name in ("IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"):
    format = getattr(quants, name)
    format.init_grid()
    ranks = np.unique(format.grid, return_inverse=True)[1].reshape(format.grid_shape)
    entries = " ".join("0" + "".join(map(str, row[::-1])) + "," for row in ranks)
    print(f"inline constexpr std::uint32_t k{name}[{len(ranks)}] = {{")
    print(textwrap.fill(entries, 100, initial_indent="    ", subsequent_indent="    ") + "\n};")
print("// clang-format on\n\n}  // namespace cliffless::formats::code_books")

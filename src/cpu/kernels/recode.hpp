// From one 8-bit type to another by table, for layers with a byte shuffle.
#pragma once

#include "core/dtype.hpp"
#include "core/inline.hpp"

namespace cliffless::cpu {

template <class E, class From, class To, bool kSaturate>
class Recode {
  static constexpr DType kFrom = dtype_of(static_cast<From*>(nullptr));
  static constexpr DType kTo = dtype_of(static_cast<To*>(nullptr));

  static constexpr int code_for(int code) {
    const double value = float8_magnitude(kFrom, code);
    if (value > largest_of(kFrom) && code % 4 != 0) return 127;
    int nearest = 0;
    // It ends at the first code beyond the largest number, which is the type's overflow.
    for (; float8_magnitude(kTo, nearest) < largest_of(kTo) + (kSaturate ? 0 : 1); ++nearest) {
      const double tie = (float8_magnitude(kTo, nearest) + float8_magnitude(kTo, nearest + 1)) / 2;
      if (value < tie || (value == tie && nearest % 2 == 0)) break;
    }
    return nearest;
  }

  /// Each row of 16 is stored as its exclusive or with the row before.
  struct Table {
    std::uint8_t rows[8][16];
  };
  static constexpr Table make_table() {
    Table table{};
    for (int code = 0; code < 128; ++code)
      table.rows[code / 16][code % 16] = code_for(code) ^ (code < 16 ? 0 : code_for(code - 16));
    return table;
  }

 public:
  CLIFFLESS_INLINE static typename E::U32 apply(typename E::U32 codes) {
    static constexpr Table kTable = make_table();
    auto result = codes & 0x80808080U;
    auto index = typename E::U8(codes ^ result);
    CLIFFLESS_UNROLL
    for (const auto& row : kTable.rows) {
      result ^= E::pick_bytes(row, index);
      index -= 16;
    }
    return result;
  }
};

}  // namespace cliffless::cpu

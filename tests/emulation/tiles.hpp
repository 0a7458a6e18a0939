// A model of AMX's tile instructions, from their definitions in Intel's manual. It stops the
// program where the CPU would fault. EMULATED_AMX=refused stands for a system that denies the
// registers, and EMULATED_AMX=wrong for a unit that drops a term.
#pragma once

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "avx512_bf16.hpp"

namespace cliffless::emulation {
namespace {

class Tiles {
  struct Configuration {
    std::uint8_t palette;
    std::uint8_t start_row;
    std::uint8_t reserved[14];
    std::uint16_t row_bytes[16];
    std::uint8_t rows[16];
  };
  struct State {
    Configuration config;
    __m256i tiles[8][16][2];
  };

  static inline thread_local State state;
  static inline std::atomic<bool> is_permitted;
  static inline bool is_wrong;

  static void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "AMX would fault: %s\n", what);
    std::abort();
  }

  static void use(int tile) {
    require(is_permitted, "the process has not asked for the tiles");
    require(state.config.palette == 1, "this thread has not configured the tiles");
    require(tile < 8 && state.config.rows[tile] != 0, "no such tile is configured");
    require(state.config.row_bytes[tile] % 4 == 0, "a row is not of whole words");
  }

  [[gnu::noinline]] static void multiply(int c, int a, int b) {
    for (const int tile : {c, a, b}) use(tile);
    const Configuration& shape = state.config;
    require(c != a && c != b && a != b, "a tile is two of the operands");
    require(shape.rows[c] == shape.rows[a] && shape.row_bytes[c] == shape.row_bytes[b] &&
                shape.row_bytes[a] == 4 * shape.rows[b],
            "the shapes of the tiles do not match");
    for (int i = 0; i < shape.rows[c]; ++i) {
      int words[16];
      std::memcpy(words, state.tiles[a][i], sizeof words);
      for (int half = 0; half < 2; ++half) {
        __m256 sums[2] = {};
        for (int k = is_wrong ? 1 : 0; k < shape.rows[b]; ++k) {
          for (const int odd : {0, 1}) {
            sums[odd] =
                flushed(_mm256_fmadd_ps(element(_mm256_set1_epi32(words[k]), odd != 0),
                                        element(state.tiles[b][k][half], odd != 0), sums[odd]));
          }
        }
        __m256i& sum = state.tiles[c][i][half];
        sum = __m256i(flushed(flushed(__m256(sum)) + flushed(sums[0] + sums[1])));
      }
    }
  }

 public:
  static bool request() {
    const char* given = std::getenv("EMULATED_AMX");
    const std::string_view fault = given != nullptr ? given : "";
    is_wrong = fault == "wrong";
    return is_permitted = fault != "refused";
  }

  [[gnu::noinline]] static void configure(const void* from) {
    Configuration config;
    std::memcpy(&config, from, sizeof config);
    release();
    if (config.palette == 0) return;
    require(config.palette == 1, "there is no such palette");
    for (const int byte : config.reserved) require(byte == 0, "a reserved byte is set");
    for (int tile = 0; tile < 16; ++tile) {
      const int rows = config.rows[tile];
      const int bytes = config.row_bytes[tile];
      require(rows <= (tile < 8 ? 16 : 0) && bytes <= 64 && (rows == 0) == (bytes == 0),
              "a tile has an impossible shape");
    }
    state.config = config;
  }
  template <class Config>
  static void read_configuration(Config& config) {
    std::memcpy(&config, &state.config, sizeof state.config);
  }
  [[gnu::noinline]] static void release() { state = {}; }

  template <int kTile>
  [[gnu::noinline]] static void zero() {
    use(kTile);
    std::memset(state.tiles[kTile], 0, sizeof state.tiles[kTile]);
  }
  template <int kTile, bool kOnce = false>
  [[gnu::noinline]] static void load(const void* from, std::int64_t stride) {
    zero<kTile>();
    for (int i = 0; i < state.config.rows[kTile]; ++i)
      std::memcpy(state.tiles[kTile][i], static_cast<const char*>(from) + i * stride,
                  state.config.row_bytes[kTile]);
  }
  template <int kTile>
  [[gnu::noinline]] static void store(void* to, std::int64_t stride) {
    use(kTile);
    for (int i = 0; i < state.config.rows[kTile]; ++i)
      std::memcpy(static_cast<char*>(to) + i * stride, state.tiles[kTile][i],
                  state.config.row_bytes[kTile]);
  }
  /// `tdpbf16ps`.
  template <int kSums, int kA, int kB>
  static void dot() {
    multiply(kSums, kA, kB);
  }
};

}  // namespace
}  // namespace cliffless::emulation

// What the innermost loop of a CPU GEMM is given: a tile of a few tokens, and a strip of 64 weight rows.
// gemm() runs it on weights, and attention runs it on keys and values. Each instruction set has its own
// loops.
//
// Every loop sums an output over the columns in one fixed order, whatever the tile's other tokens. That is
// why a token gets the same bits alone and in a batch.
#pragma once

#include <array>
#include <span>

#include "kernels/ops/matrix.hpp"

namespace baton::kernels::cpu {

inline constexpr int cache_line_bytes = 64;

// A strip is the weight rows of one GEMM task. With its four panels, six tokens fill AVX-512's registers with
// sums.
inline constexpr int strip_panels = 4;
inline constexpr int strip_rows = strip_panels * panel_rows;

// The rows of an AMX register.
inline constexpr int max_tile_tokens = 16;

using StripPointers = std::array<const std::byte*, strip_panels>;

// The L1 cache tracks too few misses to keep memory busy. Prefetching into L2 streams a quarter faster on
// Zen 4.
[[gnu::always_inline]] inline void prefetch_line(const std::byte* line) {
  __builtin_prefetch(line, 0, 2);
  asm volatile("");  // Without this, g++ drops the calls of a function that only prefetches.
}

[[gnu::always_inline]] inline void prefetch_bytes(const std::byte* first, std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += cache_line_bytes) prefetch_line(first + offset);
}

// What a loop prefetches as it reads a segment: memory in address order, `rate` bytes for each cache line
// read.
struct Prefetch {
  const std::byte* start;
  int rate;  // From 0, for none, to a cache line.
};

// A run of columns of a strip.
struct Segment {
  // Each panel, at the run's first column. Entries past `TileGemm::panels` repeat the last panel, and their
  // sums are unused.
  StripPointers panels;
  int first_input;  // The column of the inputs at which the run starts.
  int columns;
  Prefetch prefetch;
  StripPointers scales;  // Like `panels`, for a scaled type.
  ScaleGroups groups;
};

struct TileGemm {
  Dtype dtype;
  int tokens;
  int panels;
  std::span<const void* const> inputs;  // A row for each token, in the form of TileKernel::inputs.
  std::span<const Segment> segments;
  bool continues = false;  // The sums go on from their present values, and not from zero.
};

// One token's sums for a strip.
struct alignas(cache_line_bytes) StripSums : std::array<float, strip_rows> {};
using TileSums = std::array<StripSums, max_tile_tokens>;

// The form in which a loop takes its activations. int8 and int4 weights need them rotated: see quantize.hpp.
enum class Operand : std::uint8_t { f32, rotated_f32, bf16, int8 };

// A row of Operand::int8 is a row of these.
struct InputBlock {
  std::array<std::int8_t, scale_columns> codes;
  float scale;
  // Minus the sum of the codes times the weights' zero point. A sum with unsigned weights starts from this.
  std::int32_t offset;
};

constexpr std::size_t operand_bytes(Operand operand, int columns) {
  if (operand == Operand::int8) return sizeof(InputBlock) * (columns / scale_columns);
  return bytes_of(operand == Operand::bf16 ? Dtype::bf16 : Dtype::f32, columns);
}

// The most tokens for which a loop widens these weights in its registers. A larger tile gets them already
// widened. That costs it little, and each loop that is not built saves compile time.
constexpr int most_widening_tokens(Dtype dtype) {
  return dtype == Dtype::nvfp4 || is_rowwise(dtype) ? 2 : max_tile_tokens;
}

struct TileKernel {
  // sums[token][row] = the sum over all the segments' columns. `sums` has room for `tokens` below, even if
  // the tile has fewer.
  void (*multiply)(const TileGemm& gemm, StripSums* sums);
  int tokens;  // The most that a tile may have.
  Operand inputs;
  bool outruns_l2 = false;  // It multiplies weights faster than the L2 cache gives them.
};

// The loop for each type of weights, keys or values.
struct Arithmetic {
  const char* name;   // Equal names give equal bits.
  TileKernel wide;    // f32 and f16.
  TileKernel narrow;  // bf16, fp8, and the quantized types of checkpoints.
  TileKernel integer;

  constexpr const TileKernel& for_type(Dtype dtype) const {
    if (is_integer(dtype)) return integer;
    return dtype == Dtype::f32 || dtype == Dtype::f16 ? wide : narrow;
  }
};

}  // namespace baton::kernels::cpu

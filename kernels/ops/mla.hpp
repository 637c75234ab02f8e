// The operations of MLA (multi-head latent attention), where one cached row is both key and value for every
// head. They include DeepSeek-V4's sliding window, compressor and indexer top-k. The rules of
// kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"
#include "kernels/ops/places.hpp"

namespace baton::kernels {

// A GPU has a warp for every 64 channels.
inline constexpr int max_mla_width = 640;

// The format of a cached MLA row. In fp8 a row has `narrow` channels in E4M3, the other channels in bf16, and
// then an E8M0 scale for every 64 E4M3 channels.
struct RowFormat {
  static constexpr int scale_channels = 64;

  Dtype dtype = Dtype::f32;
  int width = 0;   // Padded.
  int narrow = 0;  // Channels in E4M3, a multiple of `panel_rows`.

  // In fp8, the RoPE channels stay in bf16.
  static constexpr RowFormat of(Dtype dtype, int channels, int rope_channels) {
    return {dtype, padded(channels),
            dtype == Dtype::fp8 ? (channels - rope_channels) / panel_rows * panel_rows : 0};
  }

  constexpr Dtype wide_dtype() const { return dtype == Dtype::fp8 ? Dtype::bf16 : dtype; }
  // A channel's offset in bytes. `channel` may equal the width, which gives the end of the values.
  constexpr std::size_t offset(int channel) const {
    return channel < narrow ? channel : narrow + (channel - narrow) * element_bytes(wide_dtype());
  }
  constexpr std::size_t scale_offset(int channel) const { return offset(width) + channel / scale_channels; }
  constexpr std::size_t bytes() const {
    return (offset(width) + divide_up(narrow, scale_channels) + 7) / 8 * 8;
  }
};

// One layer's MLA cache. It has a sliding window, rows for blocks of tokens, or both.
struct MlaCache {
  RowFormat format;
  Places places;

  // The sliding window: a row for each of the last `window` tokens. A step's new rows wait in `fresh`,
  // because the step's queries still need the older rows that they will overwrite in `ring`.
  int window = 0;
  std::byte* fresh = nullptr;  // [tokens][row]
  PagedRows ring;              // In the sequence's state.

  // A row for each whole block of `block_tokens` tokens. DeepSeek-V3 has blocks of one token.
  int block_tokens = 0;
  PagedRows blocks;  // In the sequence's pages.
};

// In place, for each head: an RMS norm over its first channels, and then RoPE. RoPE pairs neighbouring
// channels, or with `by_halves` a channel of the first half with one of the second.
struct RopeHeads {
  Activations heads;
  int head_width = 0;
  Norm norm;  // None if its size is 0. Its weight may be null.
  int first_rope_channel = 0;
  int rope_channels = 0;
  const float* cos_sin = nullptr;  // [tokens][rope_channels]: the cosines, then the sines.
  bool inverse = false;
  bool by_halves = false;
  // If given, the norm is a LayerNorm: it first takes off the mean, and adds this bias at the end.
  const float* layer_norm_bias = nullptr;

  // A pair's first channel, and how far its second lies from that.
  constexpr int channel_of(int pair) const { return first_rope_channel + (by_halves ? pair : 2 * pair); }
  constexpr int pair_gap() const { return by_halves ? rope_channels / 2 : 1; }
};

struct StoreRows {
  enum class Target : std::uint8_t { fresh, ring, blocks };

  Activations rows;  // For Target::blocks, only the rows of tokens that end a block are stored.
  MlaCache cache;
  Target target = Target::fresh;

  // Where the token's row goes, or null if the token stores no row.
  constexpr std::byte* place_of(int token) const {
    const TokenPlace& place = cache.places[token];
    if (target == Target::fresh) return cache.fresh + token * cache.format.bytes();
    if (target == Target::ring) {
      if (place.is_tentative || !place.takes_part()) return nullptr;
      if (place.position + cache.window < place.end_position) return nullptr;
      return cache.ring.at(cache.places.state(token), place.position % cache.window);
    }
    if ((place.position + 1) % cache.block_tokens != 0) return nullptr;
    return cache.blocks.at(cache.places.pages(token), place.position / cache.block_tokens);
  }
};

// DeepSeek-V4's compressor, which makes one row for each block of tokens. The row is a mean of the block's
// values, weighted channel by channel with the softmax of their gates. An unfinished row is kept in the
// sequence's state as running sums, updated token by token, so a step may end anywhere.
//
// With `overlaps`, values and gates are twice as wide, and a token's first half goes to the next block's row.
struct Compress {
  // An unfinished row takes three rows of state: the highest gate so far, the sum of the weights, and the sum
  // of the weighted values. The weights are relative to the highest gate.
  static constexpr int sum_rows = 3;

  Activations values;
  Activations gates;
  const float* gate_bias = nullptr;  // [block_tokens][the gates' width]
  int block_tokens = 0;
  bool overlaps = false;
  Places places;
  PagedRows sums;      // In the state, as f32: this block's sums, then the next block's.
  Activations output;  // Only for the tokens that end a block.
};

// For DeepSeek-V4. Sparse MLA has an index key for every token.
inline constexpr int index_block_tokens = 4;
inline constexpr int index_page_keys = 64;

// The indexer's cache: a key for each block of tokens. A page holds its keys as one packed matrix. In fp8, an
// f32 scale for each key follows the matrix.
struct IndexKeys {
  std::byte* data = nullptr;  // In page 0.
  std::size_t page_stride = 0;
  Dtype dtype = Dtype::f32;
  int width = 0;  // Padded.
  int block_tokens = index_block_tokens;

  constexpr bool has_scales() const { return dtype == Dtype::fp8; }
  constexpr std::size_t key_bytes() const {
    return bytes_of(dtype, width) + (has_scales() ? sizeof(float) : 0);
  }
  constexpr std::byte* block(int page) const { return data + page * page_stride; }
  constexpr Matrix matrix(int page) const {
    return Matrix::dense(block(page), dtype, index_page_keys, width);
  }
  constexpr std::byte* scales(int page) const {
    return block(page) + bytes_of(dtype, width) * index_page_keys;
  }
};

// Stores the keys of the tokens that end a block.
struct StoreKeys {
  Activations keys;
  IndexKeys cache;
  Places places;
};

// The indexer top-k of DeepSeek's sparse attention. For each token, it scores every whole block so far as the
// sum over heads of weight * max(0, query * key), and lists the best blocks in order of position. If scores
// tie, the earlier block wins.
struct IndexerTopK {
  Activations queries;  // [tokens][heads][the keys' width]
  Activations weights;  // [tokens][heads...]
  IndexKeys cache;
  Places places;
  int most_keys = 0;  // No token sees more keys than this.
  int top_k = 0;
  std::int32_t* picks = nullptr;  // [tokens][top_k]

  constexpr int heads() const { return queries.width / cache.width; }
  constexpr int keys_of(int token) const { return (places[token].position + 1) / cache.block_tokens; }
  constexpr std::int32_t* picks_of(int token) const {
    return picks + static_cast<std::ptrdiff_t>(token) * top_k;
  }
};

// MLA: one softmax over a token's window and its blocks. The blocks are those in `picks`, or without `picks`
// all whole blocks so far.
struct Mla {
  Activations queries;  // [tokens][heads][the rows' width]
  MlaCache cache;
  const std::int32_t* picks = nullptr;  // As IndexerTopK leaves them.
  int top_k = 0;
  const float* sinks = nullptr;  // Attention sinks: for each head, the score of an extra row of zeros.
  float scale = 1;
  Activations output;  // In the shape of the queries.
  // Without the causal mask, a token sees all of its sequence's tokens in this step, after a whole window of
  // earlier ones. Only for a cache without blocks.
  bool is_causal = true;

  constexpr int heads() const { return queries.width / cache.format.width; }

  constexpr int window_rows(int token) const {
    const TokenPlace& place = cache.places[token];
    const int seen = is_causal ? place.position + 1 : place.first_position;
    return (seen < cache.window ? seen : cache.window) + (is_causal ? 0 : place.step_tokens());
  }

  constexpr int rows_of(int token) const {
    const int blocks = cache.block_tokens == 0 ? 0 : (cache.places[token].position + 1) / cache.block_tokens;
    return window_rows(token) + (picks != nullptr && blocks > top_k ? top_k : blocks);
  }

  // The rows that a token attends to: first the window's rows, oldest first, and then the blocks' rows.
  constexpr const std::byte* row(int token, int index) const {
    const int block = index - window_rows(token);
    if (block >= 0) {
      const std::ptrdiff_t pick = static_cast<std::ptrdiff_t>(token) * top_k + block;
      return cache.blocks.at(cache.places.pages(token), picks != nullptr ? picks[pick] : block);
    }
    const TokenPlace& place = cache.places[token];
    const int age = -1 - block - (is_causal ? 0 : place.end_position - 1 - place.position);
    if (place.position - age >= place.first_position)
      return cache.fresh + (token - age) * cache.format.bytes();
    return cache.ring.at(cache.places.state(token), (place.position - age) % cache.window);
  }
};

}  // namespace baton::kernels

// The operations of latent attention, where one cached row is both key and value for every head. The rules of
// kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"

namespace baton::kernels {

// A GPU has a warp for every 64 channels.
inline constexpr int max_mla_width = 640;

// Where a token of a step is in its sequence.
struct TokenPlace {
  std::int32_t position = 0;
  std::int32_t first_position = 0;  // Of the sequence's tokens in this step, which are neighbours.
  std::int32_t end_position = 0;
  std::int32_t page_table = 0;   // Where the sequence's pages start in `Places::tables`.
  std::int32_t state_table = 0;  // And the pages of its state.
};

struct Places {
  const TokenPlace* of_tokens = nullptr;
  const std::int32_t* tables = nullptr;

  constexpr const TokenPlace& operator[](int token) const { return of_tokens[token]; }
  constexpr const std::int32_t* pages(int token) const { return tables + of_tokens[token].page_table; }
  constexpr const std::int32_t* state(int token) const { return tables + of_tokens[token].state_table; }
};

// Rows of one size that run on through a table of pages.
struct PagedRows {
  std::byte* data = nullptr;  // In page 0.
  std::size_t page_stride = 0;
  std::size_t row_bytes = 0;
  int rows_per_page = 1;
  int first_row = 0;

  constexpr std::byte* at(const std::int32_t* table, int row) const {
    const int index = first_row + row;
    return data + table[index / rows_per_page] * page_stride + index % rows_per_page * row_bytes;
  }
};

// A cached row. In fp8 its first channels are E4M3, the rest are bf16, and then comes an E8M0 scale for each
// 64 of the first.
struct RowFormat {
  static constexpr int scale_channels = 64;

  Dtype dtype = Dtype::f32;
  int width = 0;   // Padded.
  int narrow = 0;  // Channels in E4M3, a multiple of `panel_rows`.

  // Those that are rotated keep 16 bits.
  static constexpr RowFormat of(Dtype dtype, int channels, int rope_channels) {
    return {dtype, padded(channels),
            dtype == Dtype::fp8 ? (channels - rope_channels) / panel_rows * panel_rows : 0};
  }

  constexpr Dtype wide_dtype() const { return dtype == Dtype::fp8 ? Dtype::bf16 : dtype; }
  // Of any channel up to the width.
  constexpr std::size_t offset(int channel) const {
    return channel < narrow ? channel : narrow + (channel - narrow) * element_bytes(wide_dtype());
  }
  constexpr std::size_t scale_offset(int channel) const { return offset(width) + channel / scale_channels; }
  constexpr std::size_t bytes() const {
    return (offset(width) + divide_up(narrow, scale_channels) + 7) / 8 * 8;
  }
};

// One layer's rows. Either kind may be absent.
struct MlaCache {
  RowFormat format;
  Places places;

  // A row for each of the last tokens. They wait in `fresh` while the step's queries still need the older
  // ones in the ring.
  int window = 0;
  std::byte* fresh = nullptr;  // [tokens][row]
  PagedRows ring;              // In the state.

  // A row for each whole block of tokens.
  int block_tokens = 0;
  PagedRows blocks;  // In the pages.
};

// In place, for each head: a norm over its first channels, and then a rotation of neighbouring pairs.
struct RopeHeads {
  Activations heads;
  int head_width = 0;
  Norm norm;  // None if its size is 0. Its weight may be null.
  int first_rope_channel = 0;
  int rope_channels = 0;
  const float* cos_sin = nullptr;  // [tokens][rotated]: the cosines, then the sines.
  bool backwards = false;
};

struct StoreRows {
  enum class Target : std::uint8_t { fresh, ring, blocks };

  Activations rows;  // For blocks, only those of the tokens that end one count.
  MlaCache cache;
  Target target = Target::fresh;

  // Null for a token that leaves no row.
  constexpr std::byte* place_of(int token) const {
    const TokenPlace& place = cache.places[token];
    if (target == Target::fresh) return cache.fresh + token * cache.format.bytes();
    if (target == Target::ring) {
      if (place.position + cache.window < place.end_position) return nullptr;
      return cache.ring.at(cache.places.state(token), place.position % cache.window);
    }
    if ((place.position + 1) % cache.block_tokens != 0) return nullptr;
    return cache.blocks.at(cache.places.pages(token), place.position / cache.block_tokens);
  }
};

// Each block's row is a mean of its tokens' values, weighted channel by channel with the softmax of their
// gates. It is kept in the state as running sums, token by token, so a step may end anywhere.
//
// With `overlaps`, values and gates are twice as wide: a token's first half goes to the next block's row.
struct Compress {
  // The highest gate so far, and the sums of the weights and of the weighted values relative to it.
  static constexpr int sum_rows = 3;

  Activations values;
  Activations gates;
  const float* gate_bias = nullptr;  // [block_tokens][the gates' width]
  int block_tokens = 0;
  bool overlaps = false;
  Places places;
  PagedRows sums;      // In the state, as f32: this block's rows, then the next one's.
  Activations output;  // Only for the tokens that end a block.
};

inline constexpr int index_block_tokens = 4;
inline constexpr int index_page_keys = 64;

// A key for each block of tokens. A page has them as one packed matrix, which in fp8 an f32 scale for each
// key follows.
struct IndexKeys {
  std::byte* data = nullptr;  // In page 0.
  std::size_t page_stride = 0;
  Dtype dtype = Dtype::f32;
  int width = 0;  // Padded.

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

// Scores each whole block so far as the sum over heads of weight * max(0, query * key), and lists the best in
// rising order. Of equal scores the earlier wins.
struct IndexerTopK {
  Activations queries;  // [tokens][heads][the keys' width]
  Activations weights;  // [tokens][heads...]
  IndexKeys cache;
  Places places;
  int most_keys = 0;  // No token sees more.
  int most_picks = 0;
  std::int32_t* picks = nullptr;  // [tokens][most_picks]

  constexpr int heads() const { return queries.width / cache.width; }
  constexpr int keys_of(int token) const { return (places[token].position + 1) / index_block_tokens; }
  constexpr std::int32_t* picks_of(int token) const {
    return picks + static_cast<std::ptrdiff_t>(token) * most_picks;
  }
};

// One softmax over a token's window and its blocks: all whole ones so far, or those picked.
struct Mla {
  Activations queries;  // [tokens][heads][the rows' width]
  MlaCache cache;
  const std::int32_t* picks = nullptr;  // As IndexerTopK leaves them.
  int most_picks = 0;
  const float* sinks = nullptr;  // For each head, the score of one more row, of zeros.
  float scale = 1;
  Activations output;  // In the shape of the queries.

  constexpr int heads() const { return queries.width / cache.format.width; }

  constexpr int window_rows(int token) const {
    const int seen = cache.places[token].position + 1;
    return seen < cache.window ? seen : cache.window;
  }

  constexpr int rows_of(int token) const {
    const int blocks = cache.block_tokens == 0 ? 0 : (cache.places[token].position + 1) / cache.block_tokens;
    return window_rows(token) + (picks != nullptr && blocks > most_picks ? most_picks : blocks);
  }

  // The window's come first, from the oldest.
  constexpr const std::byte* row(int token, int index) const {
    const int block = index - window_rows(token);
    if (block >= 0) {
      const std::ptrdiff_t pick = static_cast<std::ptrdiff_t>(token) * most_picks + block;
      return cache.blocks.at(cache.places.pages(token), picks != nullptr ? picks[pick] : block);
    }
    const TokenPlace& place = cache.places[token];
    const int age = -1 - block;
    if (place.position - age >= place.first_position)
      return cache.fresh + (token - age) * cache.format.bytes();
    return cache.ring.at(cache.places.state(token), (place.position - age) % cache.window);
  }
};

}  // namespace baton::kernels

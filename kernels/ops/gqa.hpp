// The operations of GQA (grouped-query attention), over a whole context or a sliding window. The rules of
// kernels/ops/ops.hpp hold.
#pragma once

#include "kernels/ops/ops.hpp"
#include "kernels/ops/places.hpp"

namespace baton::kernels {

// How many blocks of `page_tokens` tokens a sliding window of this many tokens can touch.
constexpr int ring_blocks_for(int window) {
  return divide_up(window - 1, page_tokens) + 1;
}

// The KV of a layer with a sliding window. Its blocks lie in a ring in the sequence's state, and not in the
// sequence's pages.
//
// A step's first token goes into the ring, and so do the tokens in the same block. The later blocks of a
// prompt wait in `fresh`, because the step's queries still need the blocks that those would overwrite.
struct KvWindow {
  int tokens = 0;  // A query sees its own key and `tokens - 1` before it. 0: the layer has no window.
  Places places;
  HeadRows ring;               // A row is one block.
  std::byte* fresh = nullptr;  // [block][head]

  constexpr int first_visible(int position) const {
    return tokens > 0 && position >= tokens ? position + 1 - tokens : 0;
  }
  constexpr std::byte* in_ring(int token, int index, int head) const {
    return ring.at(places.state(token), head, index % ring_blocks_for(tokens));
  }
};

// One layer's KV in a pool of pages. For each page and head there is a block of two packed matrices: the
// keys as [page_tokens][head_width], then the values as [head_width][page_tokens].
struct PagedKv {
  std::byte* data = nullptr;
  Dtype dtype = Dtype::f32;  // Any unscaled type but f16.
  int heads = 0;
  int head_width = 0;           // The padded head size.
  std::size_t page_stride = 0;  // In bytes.
  // [heads][2]: the key scale and the value scale of each head. Stored values are multiplied by these powers
  // of two. Null means that all scales are 1.
  const float* scales = nullptr;
  KvWindow window;

  constexpr float key_scale(int head) const {
    return scales != nullptr ? scales[std::ptrdiff_t{2} * head] : 1;
  }
  constexpr float value_scale(int head) const {
    return scales != nullptr ? scales[std::ptrdiff_t{2} * head + 1] : 1;
  }
  constexpr std::size_t matrix_bytes() const { return element_bytes(dtype) * page_tokens * head_width; }
  constexpr std::byte* block(int page, int head) const {
    return data + page * page_stride + matrix_bytes() * 2 * head;
  }
  // With a window: block `index` of the sequence that has this token of the step.
  constexpr std::byte* window_block(int token, int index, int head) const {
    const TokenPlace& place = window.places[token];
    const int first_fresh = place.first_position / page_tokens + 1;
    if (index < first_fresh) return window.in_ring(token, index, head);
    return window.fresh +
           matrix_bytes() * 2 * ((place.first_fresh_block + index - first_fresh) * heads + head);
  }
  constexpr Matrix keys_in(const std::byte* block) const {
    return Matrix::dense(block, dtype, page_tokens, head_width);
  }
  constexpr Matrix values_in(const std::byte* block) const {
    return Matrix::dense(block + matrix_bytes(), dtype, head_width, page_tokens);
  }
  constexpr Matrix keys(int page, int head) const { return keys_in(block(page, head)); }
  constexpr Matrix values(int page, int head) const { return values_in(block(page, head)); }
};

struct KvSlot {
  std::int32_t page = 0;
  std::int32_t index = 0;
};

// Norms each head of the queries, keys and values (where the norm has a weight), and applies RoPE to the
// queries and keys, in place. Then it stores the keys and values in the cache. RoPE takes the first
// `rope_channels` of a head, and pairs channel i with channel i + rope_channels / 2 (NeoX style). With a
// cache of no heads, only the queries are changed.
struct RopeAndStore {
  Activations queries;  // [tokens][query heads][head_width]
  Activations keys;     // [tokens][KV heads][head_width]
  Activations values;
  Norm query_norm;
  Norm key_norm;
  int rope_channels = 0;
  const float* cos_sin = nullptr;  // [tokens][rope_channels]: the cosines, then the sines.
  const KvSlot* slots = nullptr;   // [tokens]
  PagedKv cache;
  Norm value_norm;

  constexpr std::byte* block_of(int token, int head) const {
    if (cache.window.tokens == 0) return cache.block(slots[token].page, head);
    return cache.window_block(token, cache.window.places[token].position / page_tokens, head);
  }
};

// The smallest query block that any device asks for. On a CPU it is enough tokens to reuse the keys in cache,
// and few enough to share a short prompt among threads.
inline constexpr int cpu_query_block_tokens = 16;

// Consecutive tokens of one sequence, at most Device::query_block_tokens.
struct QueryBlock {
  std::int32_t first_row = 0;
  std::int32_t tokens = 0;
  std::int32_t first_position = 0;
  std::int32_t page_table = 0;  // Where the sequence's pages start in `Gqa::pages`.
};

// Causal GQA (grouped-query attention) over the paged KV cache. What a page holds beyond a block's last
// position has no effect. With a window, no block of KV before that of the first visible key may be read.
struct Gqa {
  Activations queries;  // [tokens][query heads][head_width]
  PagedKv cache;
  // Query head h reads KV head (h + group_offset) / group_size: a rank's heads may start inside a group.
  int group_size = 1;
  int group_offset = 0;
  float scale = 1;
  const QueryBlock* blocks = nullptr;
  int block_count = 0;
  const std::int32_t* pages = nullptr;
  Activations output;     // In the shape of the queries.
  int single_blocks = 0;  // How many of the first blocks have one token. A GPU gives each a warp.
  const float* sinks =
      nullptr;  // Attention sinks: for each query head, the score of an extra key with no value.

  // The block of KV that holds the sequence's positions from `index * page_tokens` on.
  constexpr const std::byte* block_of(const QueryBlock& block, int index, int head) const {
    if (cache.window.tokens == 0) return cache.block(pages[block.page_table + index], head);
    return cache.window_block(block.first_row, index, head);
  }
};

// After the last layer that reads a window: copies each sequence's last fresh blocks into its ring.
struct AdvanceWindow {
  PagedKv cache;
  int tokens = 0;

  // Whether this token starts a block that has to be copied.
  constexpr bool starts_copy(int token) const {
    const TokenPlace& place = cache.window.places[token];
    const int blocks_after = (place.end_position - 1) / page_tokens - place.position / page_tokens;
    return place.position % page_tokens == 0 && place.position > place.first_position &&
           blocks_after < ring_blocks_for(cache.window.tokens);
  }
  constexpr const std::byte* source(int token, int head) const {
    return cache.window_block(token, cache.window.places[token].position / page_tokens, head);
  }
  constexpr std::byte* target(int token, int head) const {
    return cache.window.in_ring(token, cache.window.places[token].position / page_tokens, head);
  }
};

}  // namespace baton::kernels

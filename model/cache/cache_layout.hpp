// The KV cache layout: what a model keeps for each sequence, declared as streams of rows. Allocation and
// hand-off loop over this declaration and move bytes.
//
// Rows that are never overwritten fill the sequence's pages. Rows that are overwritten, such as a sliding
// window, are the sequence's *state*, which takes a fixed number of further pages from the same pool. To
// resume a sequence at a page's edge takes the pages before that edge and a state checkpoint made there.
//
// Ranks may split a state by other heads than they split the KV by. A page of such a state has streams of its
// own, and the pool's pages are large enough for either kind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/ops/delta_net.hpp"
#include "model/spec/shard.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

using KvDtype = kernels::Dtype;

enum class Placement : std::uint8_t { sharded_by_head, replicated };

enum class PageKind : std::uint8_t { kv, state };

struct CacheStream {
  int layers = 0;
  std::size_t row_bytes = 0;  // For one head of one layer.
  int tokens_per_row = 1;     // Divides `page_tokens`.
  Placement placement = Placement::sharded_by_head;
  int heads = 1;
  int query_heads = 1;           // A sharded head lives on each rank that has one of its query heads.
  KvDtype dtype = KvDtype::f32;  // Only the kernels use it, since nothing else looks inside a row.
  PageKind kind = PageKind::kv;
};

// One kind of state: a sliding window of the last tokens, a delta net's matrices, or a compressor's running
// sums.
struct StateStream {
  int layers = 0;
  std::size_t row_bytes = 0;
  int rows = 0;  // For each layer, and in a sharded state for each head.
  KvDtype dtype = KvDtype::f32;
};

struct CacheLayout {
  int page_tokens = 0;
  std::vector<CacheStream> streams;
  // Without a stream of PageKind::state, the state is laid over whole pages of KV, which must be replicated.
  std::vector<StateStream> state;
  int state_pages = 0;
  // A page's bytes depend on the token after the page too, as an MTP head's rows do.
  bool depends_on_next_token = false;

  // The kind of streams by which a page is cut when it is moved.
  PageKind kind_of(bool is_state) const { return is_state ? streams.back().kind : PageKind::kv; }
};

// The streams of a model with GQA. The first has the layers without a window. The second holds the model's
// only state stream, if it has one.
namespace gqa_streams {
inline constexpr int keys_and_values = 0;
inline constexpr int state = 1;
}  // namespace gqa_streams

// The streams of a model with MLA. Only sparse MLA has the second.
namespace mla_streams {
inline constexpr int rows = 0;
inline constexpr int index_keys = 1;
}  // namespace mla_streams

// DeepSeek-V4's streams, in order.
namespace compressed_streams {
inline constexpr int short_blocks = 0;
inline constexpr int index_keys = 1;
inline constexpr int long_blocks = 2;
// The window is only a state stream. The three streams above have state too: their running sums.
inline constexpr int window = 3;
}  // namespace compressed_streams

kernels::DeltaShape delta_shape(const DeltaNetSpec& spec);

CacheLayout cache_layout(const Spec& spec, KvDtype dtype, KvDtype index_dtype = KvDtype::f32);

// What is added to a device's numerics id where this model's arithmetic has had more than one version. The id
// is part of every page's key, so pages that another version computed are cache misses.
std::string numerics_suffix(const Spec& spec, KvDtype dtype);

// The row at which a state stream starts, if all the state's pages are cut into rows of that stream's size.
int first_state_row(const CacheLayout& layout, int stream);

Range held_heads(const CacheStream& stream, Shard shard);

// The bytes of one page's rows for one head of one layer. Such a block is the unit that is moved.
std::size_t block_bytes(const CacheLayout& layout, const CacheStream& stream);

// The bytes of one page on one rank. Ranks may differ, and a rank whose slices have no heads has 0.
std::size_t page_bytes(const CacheLayout& layout, Shard shard);

}  // namespace baton::model

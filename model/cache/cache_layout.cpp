#include "model/cache/cache_layout.hpp"

#include <algorithm>

#include "kernels/ops/gqa.hpp"
#include "kernels/ops/mla.hpp"

namespace baton::model {
namespace {

using kernels::Compress;
using kernels::padded;

// The most pages that DeepSeek-V4's state may take. Pages are padded to keep to it, which bounds the copies
// in a state checkpoint.
constexpr std::size_t most_state_pages = 16;

// The same for a sharded state. Gemma 4 26B-A4B's takes 413 pages, so no release needs padding.
constexpr int most_sharded_state_pages = 512;

CacheStream replicated(int layers, std::size_t row_bytes, int tokens_per_row, KvDtype dtype) {
  return {layers, row_bytes, tokens_per_row, Placement::replicated, 1, 1, dtype};
}

// The bytes that the first `streams` state streams take, when no row crosses into another page.
std::size_t state_bytes(const CacheLayout& layout, int streams) {
  if (streams == 0) return 0;
  const StateStream& last = layout.state[streams - 1];
  const std::size_t page = page_bytes(layout, {});
  const std::size_t end =
      first_state_row(layout, streams - 1) + static_cast<std::size_t>(last.layers) * last.rows;
  return end / (page / last.row_bytes) * page + end % (page / last.row_bytes) * last.row_bytes;
}

void add_state_pages(CacheLayout& layout) {
  constexpr std::size_t alignment = 16;
  std::size_t least_page = 0;
  for (const StateStream& stream : layout.state) {
    least_page = std::max(
        {least_page, stream.row_bytes, stream.row_bytes * stream.rows * stream.layers / most_state_pages});
  }
  if (const std::size_t page = page_bytes(layout, {}); page < least_page) {
    const std::size_t padding = (least_page - page + alignment - 1) / alignment * alignment;
    layout.streams.push_back(replicated(1, padding, layout.page_tokens, KvDtype::f32));
  }
  const std::size_t page = page_bytes(layout, {});
  layout.state_pages =
      static_cast<int>((state_bytes(layout, static_cast<int>(layout.state.size())) + page - 1) / page);
}

CacheLayout compressed_layout(const Spec& spec, std::size_t row_bytes, KvDtype dtype, KvDtype index_dtype) {
  constexpr int short_tokens = kernels::index_block_tokens;
  constexpr int long_tokens = CompressedSpec::long_block_tokens;
  const CompressedSpec& shape = spec.compressed;
  const auto layers_with = [&](int block_tokens) {
    return static_cast<int>(std::ranges::count(spec.layer_parts(), block_tokens, &LayerParts::block_tokens));
  };
  const int short_layers = layers_with(short_tokens);
  const int long_layers = layers_with(long_tokens);
  const kernels::IndexKeys keys{.dtype = index_dtype, .width = padded(spec.indexer.dim)};
  const std::size_t sum_bytes = sizeof(float) * padded(spec.attention.head_dim);
  CacheLayout layout{.page_tokens = short_tokens * kernels::index_page_keys,
                     .streams = {replicated(short_layers, row_bytes, short_tokens, dtype),
                                 replicated(short_layers, keys.key_bytes(), short_tokens, index_dtype),
                                 replicated(long_layers, row_bytes, long_tokens, dtype)},
                     .state = {{short_layers, sum_bytes, 2 * Compress::sum_rows},
                               {short_layers, sizeof(float) * keys.width, 2 * Compress::sum_rows},
                               {long_layers, sum_bytes, Compress::sum_rows},
                               {spec.all_layers(), row_bytes, shape.window, dtype}}};
  add_state_pages(layout);
  return layout;
}

// A page of sparse MLA is one page of the indexer's keys. An f32 cache asks for f32 throughout.
CacheLayout sparse_layout(const Spec& spec, std::size_t row_bytes, KvDtype dtype, KvDtype index_dtype) {
  const kernels::IndexKeys keys{.dtype = dtype == KvDtype::f32 ? dtype : index_dtype,
                                .width = padded(spec.indexer.dim)};
  return {.page_tokens = kernels::index_page_keys,
          .streams = {replicated(spec.all_layers(), row_bytes, 1, dtype),
                      replicated(spec.unshared_layers(Mixer::sparse_mla), keys.key_bytes(), 1, keys.dtype)}};
}

// Each page takes an equal run of every head's rows, and as many as fit in a page of KV.
void add_sharded_state(CacheLayout& layout, const StateStream& state, int heads, int query_heads) {
  const int rows = state.layers * state.rows;
  const auto fitting =
      static_cast<int>(std::min<std::size_t>(page_bytes(layout, {}) / (state.row_bytes * heads), rows));
  layout.state_pages =
      kernels::divide_up(rows, std::max(fitting, kernels::divide_up(rows, most_sharded_state_pages)));
  layout.state = {state};
  layout.streams.push_back({.layers = 1,
                            .row_bytes = state.row_bytes * kernels::divide_up(rows, layout.state_pages),
                            .tokens_per_row = layout.page_tokens,
                            .heads = heads,
                            .query_heads = query_heads,
                            .dtype = state.dtype,
                            .kind = PageKind::state});
}

CacheLayout gqa_layout(const Spec& spec, KvDtype dtype) {
  const auto token_bytes = [&](const AttentionSpec& shape) {
    return 2 * kernels::element_bytes(dtype) * padded(shape.head_dim);
  };
  CacheLayout layout{.page_tokens = kernels::page_tokens,
                     .streams = {{.layers = spec.unshared_layers(Mixer::gqa),
                                  .row_bytes = token_bytes(spec.attention),
                                  .heads = spec.attention.kv_heads,
                                  .query_heads = spec.heads,
                                  .dtype = dtype}}};
  if (spec.has(Mixer::sliding_gqa)) {
    const StateStream rings{spec.unshared_layers(Mixer::sliding_gqa),
                            token_bytes(spec.sliding) * kernels::page_tokens,
                            kernels::ring_blocks_for(spec.sliding.window), dtype};
    add_sharded_state(layout, rings, spec.sliding.kv_heads, spec.heads);
  } else if (spec.has(Mixer::delta_net)) {
    const kernels::DeltaShape shape = delta_shape(spec.delta_net);
    const StateStream matrices{spec.unshared_layers(Mixer::delta_net), sizeof(float) * shape.row_floats(),
                               shape.rows()};
    add_sharded_state(layout, matrices, spec.delta_net.key_heads, spec.delta_net.key_heads);
  }
  return layout;
}

CacheLayout layout_of_mixers(const Spec& spec, KvDtype dtype, KvDtype index_dtype) {
  const std::size_t latent_bytes =
      kernels::RowFormat::of(dtype, spec.attention.head_dim, spec.attention.rope.channels).bytes();
  if (spec.has(Mixer::compressed)) return compressed_layout(spec, latent_bytes, dtype, index_dtype);
  if (spec.has(Mixer::sparse_mla)) return sparse_layout(spec, latent_bytes, dtype, index_dtype);
  if (spec.has(Mixer::mla))
    return {.page_tokens = kernels::page_tokens,
            .streams = {replicated(spec.all_layers(), latent_bytes, 1, dtype)}};
  return gqa_layout(spec, dtype);
}

}  // namespace

kernels::DeltaShape delta_shape(const DeltaNetSpec& spec) {
  return {padded(spec.key_dim), padded(spec.value_dim), spec.value_heads / spec.key_heads, spec.taps};
}

CacheLayout cache_layout(const Spec& spec, KvDtype dtype, KvDtype index_dtype) {
  CacheLayout layout = layout_of_mixers(spec, dtype, index_dtype);
  layout.depends_on_next_token = spec.draft_head.kind == DraftHeadKind::mtp;
  return layout;
}

std::string numerics_suffix(const Spec& spec, KvDtype dtype) {
  std::string suffix;
  if (spec.has_gqa() && dtype == KvDtype::fp8) suffix += "+scaled-fp8";
  if (spec.has(Mixer::mla) && spec.norm_epsilon != latent_norm_epsilon) suffix += "+latent-eps";
  if (spec.quantization != Quantization::none) suffix += "+hadamard";
  return suffix;
}

int first_state_row(const CacheLayout& layout, int stream) {
  const std::size_t page = page_bytes(layout, {});
  const std::size_t row = layout.state[stream].row_bytes;
  const std::size_t taken = state_bytes(layout, stream);
  return static_cast<int>(taken / page * (page / row) + std::min((taken % page + row - 1) / row, page / row));
}

Range held_heads(const CacheStream& stream, Shard shard) {
  if (stream.placement == Placement::replicated) return {0, stream.heads};
  return kv_heads_of(shard, stream.query_heads, stream.heads);
}

std::size_t block_bytes(const CacheLayout& layout, const CacheStream& stream) {
  return stream.row_bytes * (layout.page_tokens / stream.tokens_per_row);
}

std::size_t page_bytes(const CacheLayout& layout, Shard shard) {
  std::size_t kv = 0;
  std::size_t state = 0;
  for (const CacheStream& stream : layout.streams) {
    (stream.kind == PageKind::kv ? kv : state) +=
        block_bytes(layout, stream) * stream.layers * held_heads(stream, shard).count;
  }
  return std::max(kv, state);
}

}  // namespace baton::model

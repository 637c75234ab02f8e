#include "model/cache/cache_layout.hpp"

#include <algorithm>

#include "kernels/ops/mla.hpp"

namespace baton::model {
namespace {

using kernels::Compress;
using kernels::padded;

// The most pages that a state may take. Pages are padded to keep to it, which bounds the copies in a state
// checkpoint.
constexpr std::size_t most_state_pages = 16;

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
  const auto short_layers = static_cast<int>(std::ranges::count(shape.block_tokens, short_tokens));
  const auto long_layers = static_cast<int>(std::ranges::count(shape.block_tokens, long_tokens));
  const kernels::IndexKeys keys{.dtype = index_dtype, .width = padded(shape.index_dim)};
  const std::size_t sum_bytes = sizeof(float) * padded(spec.head_dim);
  CacheLayout layout{.page_tokens = short_tokens * kernels::index_page_keys,
                     .streams = {replicated(short_layers, row_bytes, short_tokens, dtype),
                                 replicated(short_layers, keys.key_bytes(), short_tokens, index_dtype),
                                 replicated(long_layers, row_bytes, long_tokens, dtype)},
                     .state = {{short_layers, sum_bytes, 2 * Compress::sum_rows},
                               {short_layers, sizeof(float) * keys.width, 2 * Compress::sum_rows},
                               {long_layers, sum_bytes, Compress::sum_rows},
                               {spec.layers, row_bytes, shape.window, dtype}}};
  add_state_pages(layout);
  return layout;
}

}  // namespace

CacheLayout cache_layout(const Spec& spec, KvDtype dtype, KvDtype index_dtype) {
  const std::size_t latent_bytes = kernels::RowFormat::of(dtype, spec.head_dim, spec.rope_dim).bytes();
  if (spec.attention == AttentionKind::compressed)
    return compressed_layout(spec, latent_bytes, dtype, index_dtype);
  if (spec.attention == AttentionKind::mla) {
    return {.page_tokens = kernels::page_tokens,
            .streams = {replicated(spec.layers, latent_bytes, 1, dtype)}};
  }
  const CacheStream keys_and_values{.layers = spec.layers,
                                    .row_bytes = 2 * kernels::element_bytes(dtype) * padded(spec.head_dim),
                                    .heads = spec.kv_heads,
                                    .query_heads = spec.heads,
                                    .dtype = dtype};
  return {.page_tokens = kernels::page_tokens, .streams = {keys_and_values}};
}

std::string numerics_suffix(const Spec& spec, KvDtype dtype) {
  std::string suffix;
  if (spec.attention == AttentionKind::gqa && dtype == KvDtype::fp8) suffix += "+scaled-fp8";
  if (spec.attention == AttentionKind::mla && spec.norm_epsilon != latent_norm_epsilon)
    suffix += "+latent-eps";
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
  std::size_t bytes = 0;
  for (const CacheStream& stream : layout.streams) {
    bytes += block_bytes(layout, stream) * stream.layers * held_heads(stream, shard).count;
  }
  return bytes;
}

}  // namespace baton::model

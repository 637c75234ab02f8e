#include "model/cache_layout.hpp"

#include "kernels/ops.hpp"

namespace baton::model {

CacheLayout cache_layout(const Spec& spec, KvDtype dtype) {
  const CacheStream keys_and_values{
      .layers = spec.layers,
      .row_bytes = 2 * kernels::element_bytes(dtype) * kernels::padded(spec.head_dim),
      .heads = spec.kv_heads,
      .query_heads = spec.heads,
      .dtype = dtype};
  return {.page_tokens = kernels::page_tokens, .streams = {keys_and_values}};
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

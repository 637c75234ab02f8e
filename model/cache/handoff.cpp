#include "model/cache/handoff.hpp"

#include <algorithm>

#include "kernels/ops/matrix.hpp"

namespace baton::model {
namespace {

// A sharded head is sent by the lowest rank that holds it. For a replicated stream, the target ranks are
// shared out among the source ranks.
Range sent_heads(const CacheStream& stream, Shard source, Shard target) {
  const Range held = held_heads(stream, source);
  if (stream.placement == Placement::replicated) {
    return target.rank % source.tp == source.rank ? held : Range{};
  }
  const Range wanted = held_heads(stream, target);
  int first = std::max(held.first, wanted.first);
  for (int rank = 0; rank < source.rank; ++rank) {
    first = std::max(first, held_heads(stream, {rank, source.tp}).end());
  }
  return {first, std::max(0, std::min(held.end(), wanted.end()) - first)};
}

}  // namespace

std::vector<KvPart> handoff_parts(const CacheLayout& layout, Shard source, Shard target, bool is_state) {
  std::vector<KvPart> parts;
  for (int stream = 0; stream < std::ssize(layout.streams); ++stream) {
    const CacheStream& declared = layout.streams[stream];
    if (declared.kind != layout.kind_of(is_state) || declared.layers == 0) continue;
    const Range heads = sent_heads(declared, source, target);
    if (heads.count > 0) parts.push_back({stream, heads.first, heads.count});
  }
  return parts;
}

std::size_t handoff_bytes(const CacheLayout& layout, std::span<const KvPart> parts, int tokens) {
  std::size_t bytes_per_page = 0;
  for (const KvPart& part : parts) {
    const CacheStream& stream = layout.streams.at(part.stream);
    bytes_per_page += block_bytes(layout, stream) * stream.layers * part.heads;
  }
  return bytes_per_page * kernels::divide_up(tokens, layout.page_tokens);
}

}  // namespace baton::model

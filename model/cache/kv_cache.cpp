#include "model/cache/kv_cache.hpp"

#include <cassert>
#include <utility>

namespace baton::model {

KvCache::KvCache(kernels::Device& device, CacheLayout layout, Shard shard, int pages)
    : device_(device),
      layout_(std::move(layout)),
      shard_(shard),
      pages_(pages),
      page_stride_(page_bytes(layout_, shard)),
      pool_(device.allocate(page_stride_ * (pages + 1))) {}

void KvCache::gather(std::span<const KvPart> parts, std::span<const std::int32_t> pages, int first_token,
                     int tokens, std::span<std::byte> out) const {
  assert(out.size() == handoff_bytes(layout_, parts, tokens));
  device_.gather(pieces(parts, pages, first_token, tokens), out);
}

void KvCache::scatter(std::span<const KvPart> parts, std::span<const std::int32_t> pages, int first_token,
                      int tokens, std::span<const std::byte> in) {
  assert(in.size() == handoff_bytes(layout_, parts, tokens));
  device_.scatter(in, pieces(parts, pages, first_token, tokens));
}

void KvCache::save(std::int32_t page, bool is_state, std::span<std::byte> whole) const {
  for (const KvPart& part : handoff_parts(layout_, shard_, {}, is_state)) {
    const Share share = share_of(page, part);
    device_.gather(share.blocks, whole.subspan(share.offset, share.bytes));
  }
}

void KvCache::load(std::int32_t page, bool is_state, std::span<const std::byte> whole) {
  for (const KvPart& part : handoff_parts(layout_, {}, shard_, is_state)) {
    const Share share = share_of(page, part);
    device_.scatter(whole.subspan(share.offset, share.bytes), share.blocks);
  }
}

KvCache::Share KvCache::share_of(std::int32_t page, const KvPart& part) const {
  assert(page >= 0 && page < pages_);
  Share share;
  for (int index = 0; index <= part.stream; ++index) {
    const CacheStream& declared = layout_.streams.at(index);
    if (declared.kind != layout_.streams.at(part.stream).kind) continue;
    const int heads_before = index < part.stream ? declared.heads : part.first_head;
    share.offset += block_bytes(layout_, declared) * declared.layers * heads_before;
  }
  const CacheStream& stream = layout_.streams.at(part.stream);
  const std::size_t block = block_bytes(layout_, stream);
  const int first = part.first_head - held_heads(stream, shard_).first;
  for (int head = first; head < first + part.heads; ++head) {
    for (int layer = 0; layer < stream.layers; ++layer) {
      share.blocks.emplace_back(layer_blocks(part.stream, layer) + page * page_stride_ + head * block, block);
    }
  }
  share.bytes = share.blocks.size() * block;
  return share;
}

std::byte* KvCache::layer_blocks(int stream, int layer) const {
  std::size_t offset = 0;
  for (int index = 0; index <= stream; ++index) {
    const CacheStream& declared = layout_.streams.at(index);
    if (declared.kind != layout_.streams.at(stream).kind) continue;
    const int layers_before = index < stream ? declared.layers : layer;
    offset += block_bytes(layout_, declared) * held_heads(declared, shard_).count * layers_before;
  }
  return pool_.get() + offset;
}

kernels::PagedRows KvCache::paged_rows(int stream, int layer) const {
  const CacheStream& declared = layout_.streams.at(stream);
  return {layer_blocks(stream, layer), page_stride_, declared.row_bytes,
          layout_.page_tokens / declared.tokens_per_row};
}

kernels::PagedRows KvCache::state_rows(int stream, int layer) const {
  const StateStream& declared = layout_.state.at(stream);
  return {pool_.get(), page_stride_, declared.row_bytes, static_cast<int>(page_stride_ / declared.row_bytes),
          first_state_row(layout_, stream) + layer * declared.rows};
}

kernels::HeadRows KvCache::head_rows(int layer) const {
  const StateStream& declared = layout_.state.front();
  const std::size_t head_bytes = block_bytes(layout_, layout_.streams.at(gqa_streams::state));
  return {{layer_blocks(gqa_streams::state, 0), page_stride_, declared.row_bytes,
           static_cast<int>(head_bytes / declared.row_bytes), layer * declared.rows},
          head_bytes};
}

void KvCache::copy_pages(std::span<const std::int32_t> from, std::span<const std::int32_t> to) {
  const kernels::Activations all{reinterpret_cast<float*>(pool_.get()), pages_,
                                 static_cast<int>(page_stride_ / sizeof(float))};
  for (std::size_t index = 0; index < std::min(from.size(), to.size()); ++index) {
    device_.copy_rows({.input = all.range(from[index], 1), .output = all.range(to[index], 1)});
  }
}

// In the order of the bytes on the wire: [page][part][layer][head][block].
std::vector<std::span<std::byte>> KvCache::pieces(std::span<const KvPart> parts,
                                                  std::span<const std::int32_t> pages, int first_token,
                                                  int tokens) const {
  const int page_count = kernels::divide_up(tokens, layout_.page_tokens);
  assert(first_token % layout_.page_tokens == 0 && page_count <= std::ssize(pages));
  std::vector<std::span<std::byte>> result;
  for (const std::int32_t page : pages.first(page_count)) {
    assert(page >= 0 && page < pages_);
    for (const KvPart& part : parts) {
      const CacheStream& stream = layout_.streams.at(part.stream);
      const Range held = held_heads(stream, shard_);
      assert(part.first_head >= held.first && part.first_head + part.heads <= held.end());
      const std::size_t block = block_bytes(layout_, stream);
      const std::size_t offset = page * page_stride_ + (part.first_head - held.first) * block;
      for (int layer = 0; layer < stream.layers; ++layer) {
        result.emplace_back(layer_blocks(part.stream, layer) + offset, part.heads * block);
      }
    }
  }
  return result;
}

}  // namespace baton::model

// One rank's pool of KV pages, in device memory. Who owns which page is the scheduler's business.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/device.hpp"
#include "model/cache/cache_layout.hpp"
#include "model/cache/handoff.hpp"

namespace baton::model {

class KvCache {
 public:
  KvCache(kernels::Device& device, CacheLayout layout, Shard shard, int pages);

  // Copy `tokens` of a sequence out of and into the pool. `first_token` is on a page's edge, `pages` starts
  // with its page, and the other memory, on the host or the device, is exactly `handoff_bytes` long. Both are
  // complete on return, and safe while another thread runs a step that uses other pages.
  void gather(std::span<const KvPart> parts, std::span<const std::int32_t> pages, int first_token, int tokens,
              std::span<std::byte> out) const;
  void scatter(std::span<const KvPart> parts, std::span<const std::int32_t> pages, int first_token,
               int tokens, std::span<const std::byte> in);

  // Copy this rank's share of a page to and from the whole model's, which is [stream][head][layer][block] for
  // any TP size. A head that several ranks hold is saved by one of them. Safe as the two above are.
  void save(std::int32_t page, bool is_state, std::span<std::byte> whole) const;
  void load(std::int32_t page, bool is_state, std::span<const std::byte> whole);

  const CacheLayout& layout() const { return layout_; }
  int pages() const { return pages_; }
  // One more, which belongs to nobody. The rows that pad a step write to it.
  std::int32_t spare_page() const { return pages_; }
  std::size_t page_stride() const { return page_stride_; }

  // The device address of a layer's blocks in page 0, one for each head that this rank holds.
  std::byte* layer_blocks(int stream, int layer) const;
  // A layer's rows of a replicated stream, and of one in the state.
  kernels::PagedRows paged_rows(int stream, int layer) const;
  kernels::PagedRows state_rows(int stream, int layer) const;
  // A layer's rows of a sharded state.
  kernels::HeadRows head_rows(int layer) const;

  // Joins the device's queue.
  void copy_pages(std::span<const std::int32_t> from, std::span<const std::int32_t> to);

 private:
  // Where a part lies in the whole model's page, and its blocks here in that order.
  struct Share {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    std::vector<std::span<std::byte>> blocks;
  };

  Share share_of(std::int32_t page, const KvPart& part) const;
  std::vector<std::span<std::byte>> pieces(std::span<const KvPart> parts, std::span<const std::int32_t> pages,
                                           int first_token, int tokens) const;

  kernels::Device& device_;
  CacheLayout layout_;
  Shard shard_;
  int pages_;
  std::size_t page_stride_;
  kernels::Buffer pool_;  // [page][stream][layer][head][block], so that unused pages stay untouched.
};

}  // namespace baton::model

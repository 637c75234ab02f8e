// The sizes of the staging buffers that KV passes through, so that no peer ever writes into a KV pool.
#pragma once

#include <algorithm>
#include <cstddef>

#include "messages/supervision.pb.h"
#include "model/cache/cache_layout.hpp"

namespace baton::actors {

// Each rank has this many buffers for sending, and as many for receiving.
inline constexpr int staging_buffers = 8;

// With a smaller buffer, the actors' messages about a transfer take about as long as copying its KV.
inline constexpr std::size_t least_staging_bytes = 4 << 20;

// How many bytes of KV one buffer holds: never less than a whole page.
inline std::size_t staging_kv_bytes(const model::CacheLayout& layout) {
  return std::max(least_staging_bytes, model::page_bytes(layout, model::Shard{}));
}

// The most bytes of KV in one message to `target`: what fits both the target's buffers and ours.
inline std::size_t kv_message_bytes(const model::CacheLayout& layout, const msg::Member& target) {
  const std::size_t stated = target.kv_message_bytes() != 0 ? target.kv_message_bytes() : 1 << 20;
  return std::clamp(stated, model::page_bytes(layout, model::Shard{}), staging_kv_bytes(layout));
}

}  // namespace baton::actors

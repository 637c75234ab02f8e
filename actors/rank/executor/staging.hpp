// The staging buffers that KV passes through. No peer ever writes into a pool.
#pragma once

#include <algorithm>
#include <cstddef>

#include "messages/supervision.pb.h"
#include "model/cache/cache_layout.hpp"

namespace baton::actors {

// For each rank, each way.
inline constexpr int staging_buffers = 8;

// With less, what the actors say to each other about a message takes about as long as copying it.
inline constexpr std::size_t least_staging_bytes = 4 << 20;

// How much KV one buffer takes: never less than a whole page.
inline std::size_t staging_kv_bytes(const model::CacheLayout& layout) {
  return std::max(least_staging_bytes, model::page_bytes(layout, model::Shard{}));
}

// How much KV one message to this rank may have: what its buffers and ours both take.
inline std::size_t kv_message_bytes(const model::CacheLayout& layout, const msg::Member& target) {
  const std::size_t stated = target.kv_message_bytes() != 0 ? target.kv_message_bytes() : 1 << 20;
  return std::clamp(stated, model::page_bytes(layout, model::Shard{}), staging_kv_bytes(layout));
}

}  // namespace baton::actors

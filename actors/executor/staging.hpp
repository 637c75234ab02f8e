// The staging buffers that KV passes through. No peer ever writes into a pool.
#pragma once

#include <algorithm>
#include <cstddef>

#include "model/cache_layout.hpp"

namespace baton::actors {

// For each rank, each way.
inline constexpr int staging_buffers = 8;

// Enough that copying a message takes longer than announcing it.
inline constexpr std::size_t least_staging_bytes = 1 << 20;

// How much KV one buffer takes: never less than a whole page.
inline std::size_t staging_kv_bytes(const model::CacheLayout& layout) {
  return std::max(least_staging_bytes, model::page_bytes(layout, model::Shard{}));
}

}  // namespace baton::actors

// The staging buffers that KV passes through. No peer ever writes into a pool.
#pragma once

#include <algorithm>
#include <cstddef>

#include "model/cache_layout.hpp"

namespace baton::actors {

// For each rank, each way.
inline constexpr int staging_buffers = 8;

// How much KV one buffer takes: enough for UCX to reach its full rate, and never less than a whole page.
inline std::size_t staging_kv_bytes(const model::CacheLayout& layout) {
  return std::max<std::size_t>(1 << 20, model::page_bytes(layout, model::Shard{}));
}

}  // namespace baton::actors

// What a model keeps for each sequence, declared as streams of rows. Allocation and hand-off loop over this
// declaration and move bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/shard.hpp"
#include "model/spec.hpp"

namespace baton::model {

using KvDtype = kernels::Dtype;

// Which rows a sequence keeps. Every architecture built so far keeps all of them, in pages.
enum class Retention : std::uint8_t { all };

enum class Placement : std::uint8_t { sharded_by_head, replicated };

struct CacheStream {
  int layers = 0;
  std::size_t row_bytes = 0;  // For one head of one layer.
  int tokens_per_row = 1;     // Divides `page_tokens`.
  Retention retention = Retention::all;
  Placement placement = Placement::sharded_by_head;
  int heads = 1;
  int query_heads = 1;           // A sharded head lives on each rank that has one of its query heads.
  KvDtype dtype = KvDtype::f32;  // For the kernels; nothing else looks inside a row.
};

struct CacheLayout {
  int page_tokens = 0;
  std::vector<CacheStream> streams;
};

CacheLayout cache_layout(const Spec& spec, KvDtype dtype);

Range held_heads(const CacheStream& stream, Shard shard);

// One page's rows for one head of one layer: the unit that is moved.
std::size_t block_bytes(const CacheLayout& layout, const CacheStream& stream);

// One page on one rank. Ranks differ, and it is 0 on a rank whose slices have no heads.
std::size_t page_bytes(const CacheLayout& layout, Shard shard);

}  // namespace baton::model

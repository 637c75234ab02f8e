// How a model is divided among the ranks of a tensor-parallel group.
//
// Units (heads, blocks of columns) are dealt into 8 slices that depend on the model alone, and may be uneven
// or empty. A rank takes 8 / tp neighbouring slices.
#pragma once

#include <vector>

namespace baton::model {

struct Shard {
  int rank = 0;
  int tp = 1;  // 1, 2, 4 or 8.
};

struct Range {
  int first = 0;
  int count = 0;

  int end() const { return first + count; }
  Range times(int factor) const { return {first * factor, count * factor}; }
  bool operator==(const Range&) const = default;
};

Range units_of(Shard shard, int units);

// Where each of the rank's slices ends, in columns from the rank's first.
std::vector<int> slice_ends(Shard shard, int units, int unit_columns);

// The KV heads that the rank's query heads read. Neighbouring ranks may both hold one.
Range kv_heads_of(Shard shard, int query_heads, int kv_heads);

}  // namespace baton::model

#include "model/spec/shard.hpp"

#include <cassert>

#include "kernels/ops/ops.hpp"

namespace baton::model {
namespace {

using kernels::max_slices;

int first_unit(int slice, int units) {
  return slice * units / max_slices;
}

Range slices_of(Shard shard) {
  assert(shard.rank >= 0 && shard.rank < shard.tp && max_slices % shard.tp == 0);
  const int count = max_slices / shard.tp;
  return {shard.rank * count, count};
}

}  // namespace

Range units_of(Shard shard, int units) {
  const Range slices = slices_of(shard);
  const int first = first_unit(slices.first, units);
  return {first, first_unit(slices.end(), units) - first};
}

std::vector<int> slice_ends(Shard shard, int units, int unit_columns) {
  const Range slices = slices_of(shard);
  const int first = first_unit(slices.first, units);
  std::vector<int> ends;
  for (int slice = slices.first; slice < slices.end(); ++slice) {
    ends.push_back((first_unit(slice + 1, units) - first) * unit_columns);
  }
  return ends;
}

Range kv_heads_of(Shard shard, int query_heads, int kv_heads) {
  const Range queries = units_of(shard, query_heads);
  if (queries.count == 0) return {};
  const int group_size = query_heads / kv_heads;
  const int first = queries.first / group_size;
  return {first, kernels::divide_up(queries.end(), group_size) - first};
}

}  // namespace baton::model

// The plan of a KV hand-off: which rank sends which heads to which rank, between groups of any two TP sizes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "model/cache/cache_layout.hpp"

namespace baton::model {

// Some heads of a stream, in all its layers. Heads are numbered as in the whole model.
struct KvPart {
  int stream = 0;
  int first_head = 0;
  int heads = 0;

  bool operator==(const KvPart&) const = default;
};

// What `source` sends to `target` of each page of KV, or of a state; often nothing. Over all source ranks,
// the target gets each head that it holds exactly once.
std::vector<KvPart> handoff_parts(const CacheLayout& layout, Shard source, Shard target,
                                  bool is_state = false);

// The bytes sent for `tokens` that start on a page's edge. Pages move whole, even a partly filled last page.
std::size_t handoff_bytes(const CacheLayout& layout, std::span<const KvPart> parts, int tokens);

}  // namespace baton::model

// The least that a step must read and compute, which sets its roofline. Only weights, KV, GEMMs and attention
// count.
#pragma once

#include "model/cache/cache_layout.hpp"

namespace baton::selftest {

struct Work {
  double bytes = 0;
  double flops = 0;
};

// Each stream has a context of its own. The streams' tokens choose experts at random.
Work decode_work(const model::Spec& spec, const model::CacheLayout& layout, int streams, int context);

// The FLOPs of one prompt from its start, with logits for its last token.
double prefill_flops(const model::Spec& spec, int tokens);

}  // namespace baton::selftest

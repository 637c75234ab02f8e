// The scales of an fp8 KV cache for GQA.
//
// A layer's input is normalized, so its weights alone bound every key and value that it can make. Each KV
// head's scales are the least powers of two that bring those bounds within fp8's range. So nothing saturates,
// a page holds no scales, and the bits do not depend on the batch or the TP size. fp8 is a floating-point
// type, so a value far below its bound loses no precision until it is 28,000 times smaller.
#pragma once

#include <cstddef>
#include <vector>

#include "model/spec/shard.hpp"
#include "model/spec/spec.hpp"

namespace baton::model {

// As kernels::PagedKv::scales, for each layer that has this mixer and KV of its own. `image` is the packed
// weights.
std::vector<float> fp8_kv_scales(const Spec& spec, const std::byte* image, Mixer mixer, Range kv_heads);

}  // namespace baton::model

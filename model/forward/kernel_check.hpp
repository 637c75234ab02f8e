// Checks the kernels that a model needs against their references, on the very device that will run them.
#pragma once

#include "kernels/check/check.hpp"
#include "model/cache/cache_layout.hpp"

namespace baton::model {

kernels::KernelScope kernel_scope(const kernels::Device& device, const Spec& spec, const CacheLayout& layout,
                                  Shard shard);

// Throws std::runtime_error, which names the first kernel that is wrong.
void require_right_kernels(kernels::Device& device, const Spec& spec, const CacheLayout& layout, Shard shard);

}  // namespace baton::model

// The warm-up, which runs each kind and size of step before a rank serves. That loads the kernels, picks the
// GEMM algorithms, connects the collectives and captures the graphs, so that no request pays for them.
//
// One sequence, the probe, has a token in every one of those steps. The probe is then computed again as one
// prompt, and each position must give the same bits both times.
#pragma once

#include <string>

#include "model/forward/runner.hpp"

namespace baton::model {

// Every rank of a group calls it, while no page of the pool is in use. Returns the first step that changed
// the probe's bits, such as "a decode step of 24 streams", or nothing.
std::string warm_up(Runner& runner, const KvCache& cache, RunnerLimits limits, int vocab_size);

}  // namespace baton::model

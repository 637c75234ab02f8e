// The MoE kernels other than its GEMMs: routing, grouping the choices by expert, and adding up the experts'
// results. None of their results is read back to the CPU, so a step can be a CUDA graph.
#include <cassert>
#include <cmath>

#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"
#include "kernels/ops/ranking.hpp"

namespace baton::kernels::cuda {
namespace {

static_assert(max_experts_per_token <= warp_lanes && max_expert_groups <= warp_lanes,
              "a lane keeps one of each");

constexpr std::uint64_t above_all = ~std::uint64_t{0};

// One warp routes one token.
class TokenRouter {
 public:
  __device__ explicit TokenRouter(const Route& op) : op_(op), scores_(op.scores.row(blockIdx.x)) {}

  __device__ void run() {
    op_.rule.scoring == Scoring::softmax ? softmax() : score_each();
    __syncwarp();
    const bool has_pick = lane_index() < op_.rule.picks;
    const int expert = op_.table != nullptr ? look_up(has_pick) : choose();
    const float score = has_pick ? scores_[expert] : 0;
    const float total = warp_reduce<Sum>(score) + least_total_score;
    if (!has_pick) return;
    const float weight = score / (op_.rule.normalizes ? total : 1) * op_.rule.scale;
    const float own_scale = op_.expert_scales != nullptr ? op_.expert_scales[expert] : 1;
    op_.choices[blockIdx.x * op_.rule.picks + lane_index()] = {expert, weight * own_scale};
  }

 private:
  __device__ float logit(int expert) const { return scores_[expert] * op_.rule.logit_scale; }

  __device__ void softmax() {
    float highest = -INFINITY;
    for (int expert = lane_index(); expert < op_.rule.experts; expert += warp_lanes)
      highest = fmaxf(highest, logit(expert));
    highest = warp_reduce<Max>(highest);
    float total = 0;
    for (int expert = lane_index(); expert < op_.rule.experts; expert += warp_lanes) {
      total += scores_[expert] = expf(logit(expert) - highest);
    }
    total = warp_reduce<Sum>(total);
    for (int expert = lane_index(); expert < op_.rule.experts; expert += warp_lanes) scores_[expert] /= total;
  }

  __device__ void score_each() {
    for (int expert = lane_index(); expert < op_.rule.experts; expert += warp_lanes) {
      scores_[expert] = op_.rule.scoring == Scoring::sigmoid ? 1 / (1 + expf(-logit(expert)))
                                                             : sqrtf(softplus(logit(expert)));
    }
  }

  __device__ int look_up(bool has_pick) const {
    return has_pick ? static_cast<int>(op_.table[op_.tokens[blockIdx.x] * op_.rule.picks + lane_index()]) : 0;
  }

  __device__ float merit(int expert) const {
    return scores_[expert] + (op_.bias != nullptr ? op_.bias[expert] : 0);
  }

  // The best of these experts that ranks below `bound`, or 0.
  __device__ std::uint64_t best_below(std::uint64_t bound, int first, int end, int step,
                                      std::uint32_t groups) const {
    std::uint64_t best = 0;
    for (int expert = first; expert < end; expert += step) {
      const std::uint64_t rank = rank_of(merit(expert), expert);
      const bool is_kept = groups == all_lanes || (groups >> expert / group_size() & 1) != 0;
      if (is_kept && rank < bound && rank > best) best = rank;
    }
    return best;
  }

  __device__ int group_size() const { return op_.rule.experts / op_.rule.groups; }

  // Returns a bit for each group that is kept. Each lane scores one group.
  __device__ std::uint32_t top_k_groups() const {
    if (op_.rule.top_k_groups == op_.rule.groups) return all_lanes;
    std::uint64_t own = 0;
    if (lane_index() < op_.rule.groups) {
      const int first = lane_index() * group_size();
      const std::uint64_t best = best_below(above_all, first, first + group_size(), 1, all_lanes);
      const std::uint64_t second = best_below(best, first, first + group_size(), 1, all_lanes);
      own = rank_of(merit(index_in(best)) + merit(index_in(second)), lane_index());
    }
    std::uint32_t kept = 0;
    for (int place = 0; place < op_.rule.top_k_groups; ++place) {
      const int group = index_in(warp_reduce<Max>(own));
      kept |= 1U << group;
      if (group == lane_index()) own = 0;
    }
    return kept;
  }

  // Returns the i-th best expert in lane i.
  __device__ int choose() const {
    const std::uint32_t groups = top_k_groups();
    std::uint64_t last = above_all;
    int own = 0;
    for (int pick = 0; pick < op_.rule.picks; ++pick) {
      last = warp_reduce<Max>(best_below(last, lane_index(), op_.rule.experts, warp_lanes, groups));
      if (pick == lane_index()) own = index_in(last);
    }
    return own;
  }

  Route op_;
  float* scores_;
};

__global__ void route(Route op) {
  await_earlier_kernels();
  TokenRouter(op).run();
}

// One block, with a thread for each expert. An expert's choices end up in any order, which changes no token's
// bits.
__global__ void __launch_bounds__(most_block_threads, 1)
    group_choices(Moe op, TokenTile* tiles, int tile_count, int tile_tokens) {
  __shared__ int counters[max_experts];
  await_earlier_kernels();
  const int expert = threadIdx.x;
  const auto for_own_choices = [&](auto visit) {
    for_own(op.choices, op.input.rows * op.picks, [&](ExpertChoice choice, int index) {
      const int own = choice.expert - op.first_expert;
      if (own >= 0 && own < op.experts) visit(own, index);
    });
  };
  counters[expert] = 0;
  for (int tile = threadIdx.x; tile < tile_count; tile += blockDim.x) tiles[tile] = {};
  __syncthreads();
  for_own_choices([&](int own, int) { atomicAdd(&counters[own], 1); });
  __syncthreads();
  const int count = counters[expert];
  const int start = block_sum_before(count);
  int tile = block_sum_before(divide_up(count, tile_tokens));
  for (int first = 0; first < count; first += tile_tokens)
    tiles[tile++] = {expert, start + first, min(tile_tokens, count - first)};
  counters[expert] = start;
  __syncthreads();
  for_own_choices([&](int own, int index) { op.grouping[atomicAdd(&counters[own], 1)] = index; });
}

__global__ void add_results(Moe op, int addends) {
  await_earlier_kernels();
  const int token = blockIdx.x;
  if (own_column() >= op.output.width) return;
  const float gate = op.addend_gates.data != nullptr ? sigmoid(*op.addend_gates.row(token)) : 1;
  float4 sums{};
  for (int slice = 0; slice < addends; ++slice)
    sums = sums + at<float4>(op.addend(slice, token) + own_column()) * gate;
  // Loads come first, so that they do not wait for each other.
  constexpr int at_once = 8;
  for (int first = 0; first < op.picks; first += at_once) {
    float4 results[at_once];
#pragma unroll
    for (int pick = 0; pick < at_once; ++pick) {
      const int choice = token * op.picks + first + pick;
      const bool is_own = first + pick < op.picks && op.own_expert(choice) >= 0;
      results[pick] = is_own ? load_four(op.results.dtype, element(op.results, choice, own_column())) *
                                   op.choices[choice].weight
                             : float4{};
    }
#pragma unroll
    for (const float4& result : results) sums = sums + result;
  }
  at<float4>(op.output.row(token) + own_column()) = sums;
}

}  // namespace

void launch_route(cudaStream_t stream, const Route& op) {
  launch(route, {stream, dim3(op.scores.rows), warp_lanes}, op);
}

ExpertTokens launch_group_choices(cudaStream_t stream, const Moe& op, int tile_tokens, Scratch scratch) {
  const int choices = op.input.rows * op.picks;
  const int tile_count = std::min(choices, choices / tile_tokens + op.experts);
  assert(tile_count * sizeof(TokenTile) <= scratch.size());
  auto* tiles = reinterpret_cast<TokenTile*>(scratch.data());
  launch(group_choices, {stream, dim3(1), threads_for(std::max(op.experts, choices / 4))}, op, tiles,
         tile_count, tile_tokens);
  return {tiles, tile_count, op.grouping};
}

void launch_add_results(cudaStream_t stream, const Moe& op) {
  const int addends = op.addends != nullptr ? static_cast<int>(op.slice_ends.size()) : 0;
  launch(add_results, by_columns(stream, op.output.rows, op.output.width), op, addends);
}

}  // namespace baton::kernels::cuda

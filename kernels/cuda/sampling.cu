// Sampling, with one block for each row of logits.
//
// Nothing is sorted: top_k and top_p are each one weighted quickselect, and the final choice narrows down a
// range of tokens. Weights are summed as integers, so the order of a sum cannot matter, and every rank of a
// group samples the same token.
#include <cassert>
#include <cmath>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launches.hpp"
#include "kernels/cuda/reduce.cuh"

namespace baton::kernels::cuda {
namespace {

// A token and its logit in one number, which is greater for the likelier token and never 0.
using Rank = unsigned long long;
// A share of probability, in which the likeliest token has 2^40. A sum over 2^24 tokens still fits.
using Mass = unsigned long long;

// More would leave a thread too few registers.
constexpr int most_threads = 512;
constexpr float unit_mass = 0x1p40F;
constexpr std::uint32_t sign_bit = 0x80000000;

__device__ Rank rank_of(float logit, int token) {
  const float clamped = logit > -logit_limit ? fminf(logit, logit_limit) : -logit_limit;
  const auto bits = std::bit_cast<std::uint32_t>(clamped == 0 ? 0.0F : clamped);  // -0 ties with 0.
  const std::uint32_t ordered = (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
  return Rank{ordered} << 32 | ~static_cast<std::uint32_t>(token);
}

__device__ float logit_of(Rank rank) {
  const auto ordered = static_cast<std::uint32_t>(rank >> 32);
  return std::bit_cast<float>((ordered & sign_bit) != 0 ? ordered & ~sign_bit : ~ordered);
}

__device__ int token_of(Rank rank) {
  return static_cast<int>(~static_cast<std::uint32_t>(rank));
}

// The measures for select(): top-k counts each token once, and top-p counts its softmax weight.
struct OneEach {
  __device__ Mass operator()(Rank) const { return 1; }
};

struct Softmax {
  float highest;
  float temperature;
  float least_weight = 0;  // A lighter token counts as nothing.

  __device__ Mass operator()(Rank rank) const {
    const float weight = expf((logit_of(rank) - highest) / temperature);
    return weight < least_weight ? 0 : static_cast<Mass>(weight * unit_mass);
  }
};

// The tokens that are still in question. Each thread has its own, a block's width apart.
class Candidates {
 public:
  __device__ explicit Candidates(Rank* scratch) : ranks_(scratch) {}

  __device__ void add(Rank rank) {
    ranks_[end_] = rank;
    end_ += blockDim.x;
    // The candidate with the greatest hash is a random pivot, and the same on every rank.
    const std::uint32_t hash = token_of(rank) * 0x9e3779b1U | 1;
    pivot_ = Max()(pivot_, Rank{hash} << 32 | token_of(rank));
  }

  // Returns -1 when there are no candidates.
  __device__ int pivot_token() const {
    const Rank pivot = block_reduce<Max>(pivot_);
    return pivot == 0 ? -1 : static_cast<int>(pivot & 0xffffffff);
  }

  template <class Measure>
  __device__ Mass total(Measure measure) const {
    Mass sum = 0;
    for_own(ranks_, end_, [&](Rank rank, int) { sum += measure(rank); });
    return block_reduce<Sum>(sum);
  }

  template <class Predicate>
  __device__ void keep(Predicate stays) {
    const int end = end_;
    end_ = threadIdx.x;
    pivot_ = 0;
    for_own(ranks_, end, [&](Rank rank, int) {
      if (stays(rank)) add(rank);
    });
  }

 private:
  Rank* ranks_;
  int end_ = threadIdx.x;
  Rank pivot_ = 0;
};

// Clamps `count` between 1 and `total`, since doubles round.
__device__ Mass within(double count, Mass total) {
  const Mass whole = count >= 1 ? static_cast<Mass>(count) : 1;
  return whole < total ? whole : total;
}

// Every thread of the block makes the same calls, and gets the same results.
class Logits {
 public:
  __device__ Logits(const float* logits, int vocab_size, Rank* scratch)
      : logits_(logits), vocab_size_(vocab_size), scratch_(scratch) {}

  __device__ Rank likeliest_below(Rank limit) const {
    Rank best = 0;
    for_each([&](Rank rank) { best = rank < limit && rank > best ? rank : best; });
    return block_reduce<Max>(best);
  }

  // The mass of the tokens that rank at or above `least`.
  __device__ Mass total(Rank least, Softmax softmax) const {
    Mass sum = 0;
    for_each([&](Rank rank) { sum += rank >= least ? softmax(rank) : 0; });
    return block_reduce<Sum>(sum);
  }

  // Measures the tokens that rank at or above `least`, the likeliest first, and returns the token with which
  // the measure reaches `target`. `target` is at least 1, and at most those tokens' total.
  template <class Measure>
  __device__ Rank select(Rank least, Measure measure, Mass target) const {
    Candidates candidates(scratch_);
    for_each([&](Rank rank) {
      if (rank >= least && measure(rank) > 0) candidates.add(rank);
    });
    Rank found = 0;
    for (int token = candidates.pivot_token(); token >= 0; token = candidates.pivot_token()) {
      const Rank pivot = at(token);
      const Mass reached = candidates.total([&](Rank rank) { return rank >= pivot ? measure(rank) : 0; });
      if (reached >= target) {
        found = pivot;
        candidates.keep([&](Rank rank) { return rank > pivot; });
      } else {
        target -= reached;
        candidates.keep([&](Rank rank) { return rank < pivot; });
      }
    }
    return found;
  }

  // The token at `uniform` in the cumulative distribution of the tokens that rank at or above `least`, in
  // token order. Each warp weighs a run of tokens, and then the warps share out the run that holds the
  // answer.
  __device__ int sample(Rank least, Softmax softmax, double uniform) const {
    __shared__ Mass of_warps[warp_lanes];
    const int warps = blockDim.x / warp_lanes;
    Mass target = 0;
    int first = 0;
    for (int end = vocab_size_; end - first > 1;) {
      const int each = divide_up(end - first, warps);
      const int own_end = min(end, first + (warp_index() + 1) * each);
      Mass own = 0;
#pragma unroll 8
      for (int token = first + warp_index() * each + lane_index(); token < own_end; token += warp_lanes) {
        const Rank rank = at(token);
        own += rank >= least ? softmax(rank) : 0;
      }
      own = warp_reduce<Sum>(own);
      __syncthreads();
      if (lane_index() == 0) of_warps[warp_index()] = own;
      __syncthreads();
      if (target == 0) {
        const Mass total = warp_reduce<Sum>(lane_index() < warps ? of_warps[lane_index()] : 0);
        target = within(floor(uniform * total) + 1, total);
      }
      for (int warp = 0; target > of_warps[warp]; first += each) target -= of_warps[warp++];
      end = min(end, first + each);
    }
    return first;
  }

  __device__ Rank likeliest() const {
    return likeliest_below(~Rank{0});
  }
  __device__ Rank at(int token) const {
    return rank_of(logits_[token], token);
  }
  __device__ int size() const {
    return vocab_size_;
  }

 private:
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for_own(logits_, vocab_size_, [&](float logit, int token) { visit(rank_of(logit, token)); });
  }

  const float* logits_;
  int vocab_size_;
  Rank* scratch_;
};

__device__ int sample(const Logits& logits, const SampleRequest& request, float highest) {
  Softmax softmax{highest, fminf(request.temperature, temperature_limit)};
  Rank least = 0;
  if (request.top_k > 0 && request.top_k < logits.size()) {
    least = logits.select(least, OneEach(), request.top_k);
  }
  if (request.top_p < 1) {
    const Mass total = logits.total(least, softmax);
    least = logits.select(least, softmax, within(ceil(double{request.top_p} * total), total));
  }
  softmax.least_weight = request.min_p;
  return logits.sample(least, softmax, request.uniform);
}

__device__ int choose(const Logits& logits, const SampleRequest& request, Rank best) {
  if (request.given_token >= 0) return request.given_token;
  return request.temperature > 0 ? sample(logits, request, logit_of(best)) : token_of(best);
}

__global__ void process_logits(ProcessLogits op) {
  await_earlier_kernels();
  const LogitsRequest request = op.requests[blockIdx.x];
  for (int token = threadIdx.x; token < op.vocab_size; token += blockDim.x) op.scale(request, token);
  __syncthreads();
  for (int offset = threadIdx.x; offset < request.offset_count; offset += blockDim.x) {
    op.shift(request, offset);
  }
}

__global__ void __launch_bounds__(most_threads, 1) sample_rows(Sample op, Rank* scratch) {
  await_earlier_kernels();
  const SampleRequest request = op.requests[blockIdx.x];
  scratch += static_cast<std::size_t>(blockIdx.x) * op.vocab_size;
  const Logits logits(op.logits.row(blockIdx.x), op.vocab_size, scratch);
  const Logits sampled_from(op.sampled_from(blockIdx.x), op.vocab_size, scratch);
  const Rank best = logits.likeliest();
  const float highest = logit_of(best);
  const Rank chosen =
      logits.at(choose(sampled_from, request, request.is_processed ? sampled_from.likeliest() : best));

  const float log_total = request.logprobs ? logf(logits.total(0, {highest, 1}) / unit_mass) : 0;
  const auto report = [&](Rank rank, ScoredToken& entry) {
    if (threadIdx.x == 0)
      entry = {token_of(rank), request.logprobs ? logit_of(rank) - highest - log_total : 0};
  };
  SampleResult& result = op.results[blockIdx.x];
  report(chosen, result.chosen);
  Rank next = best;
  for (int index = 0; request.logprobs && index < request.top_tokens; ++index) {
    if (index > 0) next = logits.likeliest_below(next);
    report(next, result.top[index]);
  }
}

}  // namespace

void launch_process_logits(cudaStream_t stream, const ProcessLogits& op) {
  launch(process_logits, {stream, dim3(op.request_count), threads_for(op.vocab_size / 16)}, op);
}

void launch_sample(cudaStream_t stream, const Sample& op, Scratch scratch) {
  const auto rows_at_once = static_cast<int>(scratch.size() / (sizeof(Rank) * op.vocab_size));
  assert(rows_at_once > 0);
  for (int first = 0; first < op.logits.rows; first += rows_at_once) {
    const int rows = std::min(rows_at_once, op.logits.rows - first);
    Sample part{op.logits.range(first, rows), op.vocab_size, op.requests + first, op.results + first};
    if (op.processed.data != nullptr) part.processed = op.processed.range(first, rows);
    launch(sample_rows,
           {stream, dim3(rows), std::clamp(threads_for(op.vocab_size / 16), 2 * warp_lanes, most_threads)},
           part, reinterpret_cast<Rank*>(scratch.data()));
  }
}

}  // namespace baton::kernels::cuda

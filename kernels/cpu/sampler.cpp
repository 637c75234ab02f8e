#include "kernels/cpu/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace baton::kernels::cpu {
namespace {

// Weights are summed in runs of this many tokens. A run is short enough that its f32 sum loses nothing that
// matters, and that a linear search of it is quick.
constexpr int run_tokens = 512;

// The bounds on 1 / temperature.
constexpr float least_scale = 1 / temperature_limit;
constexpr float greatest_scale = std::numeric_limits<float>::max();

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

constexpr auto likelier = [](ScoredToken a, ScoredToken b) {
  return a.score > b.score || (a.score == b.score && a.token < b.token);
};

}  // namespace

SampleResult Sampler::sample(const Sample& op, int row) {
  const SampleRequest& request = op.requests[row];
  vocab_size_ = op.vocab_size;
  take(op.sampled_from(row));
  SampleResult result{.chosen = {choose(request), 0}};
  if (!request.logprobs) return result;
  if (request.is_processed) take(op.logits.row(row));
  add_logprobs(request.top_tokens, result);
  return result;
}

void Sampler::take(float* logits) {
  logits_ = std::span(logits, padded(vocab_size_));
  // The padding must not become the highest logit. The clamp raises it, so it is filled again to stay below
  // every real token.
  std::fill(logits_.begin() + vocab_size_, logits_.end(), minus_infinity);
  highest_ = kernels_.clamp_logits(logits_);
  std::fill(logits_.begin() + vocab_size_, logits_.end(), minus_infinity);
}

int Sampler::choose(const SampleRequest& request) {
  if (request.given_token >= 0) return request.given_token;
  if (!(request.temperature > 0)) return kernels_.find_logit(logits_, highest_);
  double total = weigh(std::clamp(1 / request.temperature, least_scale, greatest_scale));
  const bool has_top_k = request.top_k > 0 && request.top_k < vocab_size_;
  const bool has_top_p = request.top_p < 1;
  if (has_top_k) {
    select_likeliest(request.top_k);
    total = mass_of(selected_);
  } else if (has_top_p) {
    // Lighter tokens cannot be in the top-p nucleus: together they weigh less than the mass that top-p leaves
    // out.
    select_heavier_than(static_cast<float>(std::min(1.0, (1 - request.top_p) * total / vocab_size_) / 2));
  }
  if (has_top_p) keep_nucleus(request.top_p * total);
  if (has_top_k || has_top_p) total = weigh_only_selected();
  if (request.min_p > 0) total = drop_lighter_than(request.min_p);
  return token_at(request.uniform * total);
}

double Sampler::weigh(float scale) {
  weights_.resize(logits_.size());
  run_weights_.clear();
  for (std::size_t first = 0; first < logits_.size(); first += run_tokens) {
    const auto run = logits_.subspan(first, std::min<std::size_t>(run_tokens, logits_.size() - first));
    run_weights_.push_back(kernels_.exponentiate(run, highest_, scale, &weights_[first]));
  }
  return std::accumulate(run_weights_.begin(), run_weights_.end(), 0.0);
}

// Top-k: collects up to twice as many tokens as wanted, then keeps the better half and raises the threshold.
void Sampler::select_likeliest(int count) {
  const auto keep_best = [&] {
    std::nth_element(selected_.begin(), selected_.begin() + count - 1, selected_.end(), likelier);
    selected_.resize(count);
    return selected_.back().score;
  };
  selected_.clear();
  float bar = minus_infinity;
  for (int token = 0; token < vocab_size_; ++token) {
    if (logits_[token] <= bar) continue;
    selected_.push_back({token, logits_[token]});
    if (std::ssize(selected_) / 2 == count) bar = keep_best();
  }
  keep_best();
}

void Sampler::select_heavier_than(float weight) {
  selected_.clear();
  for (int token = 0; token < vocab_size_; ++token) {
    if (weights_[token] > weight) selected_.push_back({token, logits_[token]});
  }
}

// Top-p: keeps the fewest likeliest tokens that reach `mass`. It bisects the range in which the cut-off lies.
void Sampler::keep_nucleus(double mass) {
  auto first = selected_.begin();
  auto end = selected_.end();
  while (end - first > 1) {
    const auto middle = first + (end - first) / 2;
    std::nth_element(first, middle, end, likelier);
    const double likelier_half = mass_of({first, middle});
    if (likelier_half >= mass) {
      end = middle;
    } else {
      mass -= likelier_half;
      first = middle;
    }
  }
  selected_.erase(end, selected_.end());
}

double Sampler::weigh_only_selected() {
  for (ScoredToken& selected : selected_) selected.score = weights_[selected.token];
  std::fill(weights_.begin(), weights_.end(), 0.0F);
  std::fill(run_weights_.begin(), run_weights_.end(), 0.0);
  for (const ScoredToken selected : selected_) {
    weights_[selected.token] = selected.score;
    run_weights_[selected.token / run_tokens] += selected.score;
  }
  return std::accumulate(run_weights_.begin(), run_weights_.end(), 0.0);
}

double Sampler::drop_lighter_than(float weight) {
  std::fill(run_weights_.begin(), run_weights_.end(), 0.0);
  for (int token = 0; token < vocab_size_; ++token) {
    if (weights_[token] < weight) {
      weights_[token] = 0;
    } else {
      run_weights_[token / run_tokens] += weights_[token];
    }
  }
  return std::accumulate(run_weights_.begin(), run_weights_.end(), 0.0);
}

double Sampler::mass_of(std::span<const ScoredToken> tokens) const {
  double mass = 0;
  for (const ScoredToken token : tokens) mass += weights_[token.token];
  return mass;
}

// Where rounding leaves `mass` past the end of a run, or of all runs, the last token with any weight is
// taken.
int Sampler::token_at(double mass) const {
  int run = 0;
  double left_in_run = mass;
  for (int index = 0; index < std::ssize(run_weights_) && mass >= 0; ++index) {
    if (run_weights_[index] == 0) continue;
    run = index;
    left_in_run = mass;
    mass -= run_weights_[index];
  }
  int chosen = 0;
  const int end = std::min(vocab_size_, (run + 1) * run_tokens);
  for (int token = run * run_tokens; token < end && left_in_run >= 0; ++token) {
    if (weights_[token] > 0) chosen = token;
    left_in_run -= weights_[token];
  }
  return chosen;
}

void Sampler::add_logprobs(int top_tokens, SampleResult& result) {
  const double log_total = std::log(weigh(1));
  const auto with_logprob = [&](ScoredToken token) {
    return ScoredToken{token.token, static_cast<float>(double{logits_[token.token]} - highest_ - log_total)};
  };
  result.chosen = with_logprob(result.chosen);
  if (top_tokens == 0) return;
  select_likeliest(top_tokens);
  std::sort(selected_.begin(), selected_.end(), likelier);
  std::transform(selected_.begin(), selected_.end(), result.top.begin(), with_logprob);
}

}  // namespace baton::kernels::cpu

#include "kernels/reference/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace baton::kernels::reference {
namespace {

std::vector<ScoredToken> likeliest_first(std::span<const float> logits) {
  std::vector<ScoredToken> tokens;
  for (const float logit : logits) {
    const float score = std::isnan(logit) ? -logit_limit : std::clamp(logit, -logit_limit, logit_limit);
    tokens.push_back({static_cast<std::int32_t>(tokens.size()), score});
  }
  std::stable_sort(tokens.begin(), tokens.end(),
                   [](ScoredToken a, ScoredToken b) { return a.score > b.score; });
  return tokens;
}

struct Softmax {
  double highest = 0;
  double temperature = 1;

  double weight(ScoredToken token) const { return std::exp((token.score - highest) / temperature); }

  double total(std::span<const ScoredToken> tokens) const {
    double sum = 0;
    for (const ScoredToken token : tokens) sum += weight(token);
    return sum;
  }

  // How many of the tokens it takes to pass `share` of their total weight.
  std::size_t count_past(std::span<const ScoredToken> tokens, double share, bool or_reach) const {
    double missing = share * total(tokens);
    for (std::size_t index = 0; index < tokens.size(); ++index) {
      missing -= weight(tokens[index]);
      if (missing < 0 || (or_reach && missing == 0)) return index + 1;
    }
    return tokens.size();
  }
};

int choose(std::vector<ScoredToken> tokens, const SampleRequest& request) {
  if (request.given_token >= 0) return request.given_token;
  if (!(request.temperature > 0)) return tokens.front().token;
  const Softmax softmax{tokens.front().score, std::min(request.temperature, temperature_limit)};
  if (request.top_k > 0 && request.top_k < std::ssize(tokens)) tokens.resize(request.top_k);
  if (request.top_p < 1) tokens.resize(softmax.count_past(tokens, request.top_p, true));
  std::erase_if(tokens, [&](ScoredToken token) {
    return softmax.weight(token) == 0 || softmax.weight(token) < request.min_p;
  });
  std::sort(tokens.begin(), tokens.end(), [](ScoredToken a, ScoredToken b) { return a.token < b.token; });
  return tokens[softmax.count_past(tokens, request.uniform, false) - 1].token;
}

}  // namespace

SampleResult sample(const Sample& op, int row) {
  const SampleRequest& request = op.requests[row];
  const int chosen = choose(likeliest_first(std::span(op.sampled_from(row), op.vocab_size)), request);
  SampleResult result{.chosen = {chosen, 0}};
  if (!request.logprobs) return result;

  const std::vector<ScoredToken> tokens = likeliest_first(std::span(op.logits.row(row), op.vocab_size));
  const Softmax softmax{tokens.front().score};
  const double log_total = std::log(softmax.total(tokens));
  const auto with_logprob = [&](ScoredToken token) {
    return ScoredToken{token.token, static_cast<float>(token.score - softmax.highest - log_total)};
  };
  result.chosen = with_logprob(*std::ranges::find(tokens, chosen, &ScoredToken::token));
  std::transform(tokens.begin(), tokens.begin() + request.top_tokens, result.top.begin(), with_logprob);
  return result;
}

}  // namespace baton::kernels::reference

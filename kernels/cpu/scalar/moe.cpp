#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>

#include "kernels/cpu/scalar/scalar.hpp"
#include "kernels/ops/ranking.hpp"

namespace baton::kernels::scalar {
namespace {

// Above this, log(1 + e^x) is x to the last bit.
constexpr float softplus_linear_from = 20;

void to_scores(Scoring scoring, std::span<float> values) {
  if (scoring == Scoring::softmax) {
    const float highest = *std::max_element(values.begin(), values.end());
    float total = 0;
    for (float& value : values) total += value = std::exp(value - highest);
    for (float& value : values) value /= total;
  } else if (scoring == Scoring::sigmoid) {
    for (float& value : values) value = 1 / (1 + std::exp(-value));
  } else {
    for (float& value : values)
      value = std::sqrt(value > softplus_linear_from ? value : std::log1p(std::exp(value)));
  }
}

void put_best_first(std::span<std::uint64_t> ranks, int count) {
  std::partial_sort(ranks.begin(), ranks.begin() + count, ranks.end(), std::greater());
}

float merit(const Route& op, int token, int expert) {
  return op.scores.row(token)[expert] + (op.bias != nullptr ? op.bias[expert] : 0);
}

// Group-limited routing: ranks the experts outside the best groups below all other experts.
void drop_groups(const Route& op, int token, std::span<std::uint64_t> ranks) {
  const std::size_t size = op.rule.experts / op.rule.groups;
  std::array<std::uint64_t, max_expert_groups> groups{};
  for (int group = 0; group < op.rule.groups; ++group) {
    const std::span<std::uint64_t> members = ranks.subspan(group * size, size);
    put_best_first(members, 2);
    groups[group] =
        rank_of(merit(op, token, index_in(members[0])) + merit(op, token, index_in(members[1])), group);
  }
  put_best_first(std::span(groups).first(op.rule.groups), op.rule.groups);
  for (int place = op.rule.top_k_groups; place < op.rule.groups; ++place) {
    std::ranges::fill(ranks.subspan(index_in(groups[place]) * size, size), 0);
  }
}

void choose(const Route& op, int token, std::span<ExpertChoice> choices) {
  if (op.table != nullptr) {
    const float* listed = op.table + op.tokens[token] * choices.size();
    for (ExpertChoice& choice : choices) choice.expert = static_cast<std::int32_t>(*listed++);
    return;
  }
  std::array<std::uint64_t, max_experts> all;
  const std::span<std::uint64_t> ranks = std::span(all).first(op.rule.experts);
  for (int expert = 0; expert < op.rule.experts; ++expert)
    ranks[expert] = rank_of(merit(op, token, expert), expert);
  if (op.rule.top_k_groups < op.rule.groups) drop_groups(op, token, ranks);
  put_best_first(ranks, op.rule.picks);
  for (int pick = 0; pick < op.rule.picks; ++pick) choices[pick].expert = index_in(ranks[pick]);
}

}  // namespace

void route(const Route& op, int token) {
  const std::span<float> scores(op.scores.row(token), op.rule.experts);
  const std::span<ExpertChoice> choices(op.choices + static_cast<std::ptrdiff_t>(token) * op.rule.picks,
                                        op.rule.picks);
  for (float& logit : scores) logit *= op.rule.logit_scale;
  to_scores(op.rule.scoring, scores);
  choose(op, token, choices);
  float total = least_total_score;
  for (const ExpertChoice& choice : choices) total += scores[choice.expert];
  for (ExpertChoice& choice : choices) {
    choice.weight = scores[choice.expert] / (op.rule.normalizes ? total : 1) * op.rule.scale;
    if (op.expert_scales != nullptr) choice.weight *= op.expert_scales[choice.expert];
  }
}

}  // namespace baton::kernels::scalar

#include "kernels/reference/moe.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "kernels/reference/tree_sum.hpp"

namespace baton::kernels::reference {
namespace {

// Rounded to f32, so that two experts tie here when they do on a device.
std::vector<float> router_scores(Scoring scoring, std::span<const float> logits) {
  const double highest = *std::max_element(logits.begin(), logits.end());
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - highest);
  std::vector<float> scores;
  for (const double logit : logits) {
    const double softplus = std::max(logit, 0.0) + std::log1p(std::exp(-std::abs(logit)));
    double score = std::sqrt(softplus);
    if (scoring == Scoring::softmax) score = std::exp(logit - highest) / total;
    if (scoring == Scoring::sigmoid) score = 1 / (1 + std::exp(-logit));
    scores.push_back(static_cast<float>(score));
  }
  return scores;
}

// The indices of the values, from the highest value down. Of equal values the lower index comes first, and
// NaN comes last.
std::vector<int> best_first(std::span<const float> values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) {
    return std::isnan(values[index]) ? -std::numeric_limits<float>::infinity() : values[index];
  });
  return order;
}

std::vector<int> best_groups(const RoutingRule& rule, std::span<const float> merits) {
  const std::size_t size = rule.experts / rule.groups;
  std::vector<float> worth;
  for (int group = 0; group < rule.groups; ++group) {
    const std::span<const float> members = merits.subspan(group * size, size);
    const std::vector<int> order = best_first(members);
    worth.push_back(members[order[0]] + members[order[1]]);
  }
  std::vector<int> groups = best_first(worth);
  groups.resize(rule.top_k_groups);
  return groups;
}

std::vector<int> chosen_experts(const Route& op, int token, std::vector<float> merits) {
  const RoutingRule& rule = op.rule;
  if (op.table != nullptr) {
    const float* listed = op.table + static_cast<std::ptrdiff_t>(op.tokens[token]) * rule.picks;
    return {listed, listed + rule.picks};
  }
  for (int expert = 0; op.bias != nullptr && expert < rule.experts; ++expert)
    merits[expert] += op.bias[expert];
  std::vector<int> experts = best_first(merits);
  if (rule.top_k_groups < rule.groups) {
    const std::vector<int> groups = best_groups(rule, merits);
    std::erase_if(experts, [&](int expert) {
      return std::ranges::count(groups, expert / (rule.experts / rule.groups)) == 0;
    });
  }
  experts.resize(rule.picks);
  return experts;
}

}  // namespace

void route(const Route& op, int token) {
  const RoutingRule& rule = op.rule;
  std::vector<float> logits(op.scores.row(token), op.scores.row(token) + rule.experts);
  for (float& logit : logits) logit *= rule.logit_scale;
  const std::vector<float> scores = router_scores(rule.scoring, logits);
  const std::vector<int> experts = chosen_experts(op, token, scores);
  double total = least_total_score;
  for (const int expert : experts) total += scores[expert];
  const double scale = rule.normalizes ? rule.scale / total : rule.scale;
  for (int pick = 0; pick < rule.picks; ++pick) {
    const int expert = experts[pick];
    const double own_scale = op.expert_scales != nullptr ? op.expert_scales[expert] : 1;
    op.choices[token * rule.picks + pick] = {expert, static_cast<float>(scores[expert] * scale * own_scale)};
  }
}

void combine_experts(const Moe& op, int token) {
  const double gate =
      op.addend_gates.data != nullptr ? 1 / (1 + std::exp(-double{*op.addend_gates.row(token)})) : 1;
  for (int column = 0; column < op.output.width; ++column) {
    std::array<float, max_slices> sums{};
    for (int slice = 0; op.addends != nullptr && slice < std::ssize(op.slice_ends); ++slice) {
      sums[slice] = static_cast<float>(gate * op.addend(slice, token)[column]);
    }
    for (int choice = token * op.picks; choice < (token + 1) * op.picks; ++choice) {
      const int expert = op.own_expert(choice);
      if (expert < 0) continue;
      const auto slice = std::ranges::upper_bound(op.slice_ends, expert) - op.slice_ends.begin();
      sums[slice] += op.choices[choice].weight * op.results.row(choice)[column];
    }
    op.output.row(token)[column] = tree_sum(std::span(sums).first(op.slice_ends.size()));
  }
}

}  // namespace baton::kernels::reference

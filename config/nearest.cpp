#include "config/nearest.hpp"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

namespace baton::config {
namespace {

constexpr std::size_t longest_word = 64;

// The fewest insertions, deletions, replacements and swaps of neighbours that turn one word into the other.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<std::size_t>> cost(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  for (std::size_t i = 0; i <= from.size(); ++i) cost[i][0] = i;
  for (std::size_t j = 0; j <= to.size(); ++j) cost[0][j] = j;
  for (std::size_t i = 1; i <= from.size(); ++i) {
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      cost[i][j] = std::min({replaced, cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      if (swapped) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[from.size()][to.size()];
}

// As "tp_size" extends "tp".
bool extends(std::string_view longer, std::string_view shorter) {
  return shorter.size() >= 2 && (longer.starts_with(shorter) || longer.ends_with(shorter));
}

}  // namespace

std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> choices) {
  std::string lower(word.substr(0, longest_word));
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));

  std::optional<std::string_view> best;
  std::size_t best_distance = std::string::npos;
  for (const std::string_view choice : choices) {
    const std::size_t distance = edit_distance(lower, choice);
    const std::size_t allowed = std::max<std::size_t>(1, std::max(lower.size(), choice.size()) * 2 / 5);
    const bool is_close = distance <= allowed || extends(lower, choice) || extends(choice, lower);
    if (is_close && distance < best_distance) {
      best = choice;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace baton::config

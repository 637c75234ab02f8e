#include "kernels/cpu/indexer_top_k.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/ops/ranking.hpp"

namespace baton::kernels::cpu {

void TopKSelector::Candidates::keep_best(int count) {
  std::ranges::nth_element(ranks, ranks.begin() + count - 1, std::greater());
  ranks.resize(count);
  bar = ranks.back() >> 32;
}

void TopKSelector::pick(const IndexerTopK& op, int first_token, int tokens) {
  const auto has_choice = [&](int token) { return op.keys_of(token) > op.top_k; };
  int pages = 0;
  for (int index = 0; index < tokens; ++index) {
    candidates_[index].ranks.clear();
    candidates_[index].bar = 0;
    pages = std::max(pages, divide_up(op.keys_of(first_token + index), index_page_keys));
  }
  for (int page = 0; page < pages; ++page) {
    for (int index = 0; index < tokens; ++index) {
      if (has_choice(first_token + index)) add_page(op, first_token + index, page, candidates_[index]);
    }
  }
  for (int token = first_token; token < first_token + tokens; ++token) {
    std::int32_t* picks = op.picks_of(token);
    if (!has_choice(token)) {
      std::iota(picks, picks + op.keys_of(token), 0);
      continue;
    }
    Candidates& candidates = candidates_[token - first_token];
    candidates.keep_best(op.top_k);
    std::sort(picks, std::ranges::transform(candidates.ranks, picks, index_in).out);
  }
}

void TopKSelector::add_page(const IndexerTopK& op, int token, int page, Candidates& candidates) const {
  const int first = page * index_page_keys;
  const int keys = std::min(index_page_keys, op.keys_of(token) - first);
  if (keys <= 0) return;
  std::array<float, index_page_keys> scores;
  const float highest =
      kernels_.score_keys(arithmetic_, op, token, op.places.pages(token)[page], scores.data());
  if (keys == index_page_keys && order_of(highest) <= candidates.bar) return;
  for (int key = 0; key < keys; ++key) {
    if (order_of(scores[key]) > candidates.bar) candidates.ranks.push_back(rank_of(scores[key], first + key));
  }
  if (std::ssize(candidates.ranks) >= std::ptrdiff_t{2} * op.top_k) candidates.keep_best(op.top_k);
}

}  // namespace baton::kernels::cpu

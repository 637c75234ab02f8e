#include "model/text/tokenizer/merger.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

namespace baton::model {
namespace {

constexpr std::uint64_t no_offer = std::uint64_t{Merge::never} << 32U;

}  // namespace

inline std::uint64_t Merger::offer(std::uint32_t index, Token next_token) {
  const Merge found = merges_.find(links_[index].token, next_token);
  links_[index].merged = found.result;
  return std::uint64_t{found.rank} << 32U | index;
}

inline void Merger::set_offer(std::uint32_t index, std::uint64_t offered) {
  std::uint64_t* tree = offers_.data();
  std::size_t node = leaves_ + index;
  for (; node > 1; node /= 2) {
    tree[node] = offered;
    offered = std::min(offered, tree[node ^ 1U]);
  }
  tree[1] = offered;
}

std::span<const Merger::Piece> Merger::merge(std::span<const Token> symbols) {
  if (symbols.empty()) return {};
  assert(symbols.size() < Merge::never);
  const auto count = static_cast<std::uint32_t>(symbols.size());
  pace_.spend(4 * symbols.size());
  leaves_ = std::bit_ceil(symbols.size());
  if (links_.size() < count) {
    links_.resize(count);
    pieces_.resize(count);
    offers_.resize(2 * leaves_);
  }

  for (std::uint32_t index = 0; index < count; ++index) {
    links_[index] = {.token = symbols[index], .previous = index - 1, .next = index + 1};
    if (index + 1 < count) offers_[leaves_ + index] = offer(index, symbols[index + 1]);
  }
  std::fill_n(&offers_[leaves_ + count - 1], leaves_ - count + 1, no_offer);
  for (std::size_t node = leaves_ - 1; node > 0; --node) {
    offers_[node] = std::min(offers_[2 * node], offers_[2 * node + 1]);
  }

  while (offers_[1] < no_offer) {
    const auto index = static_cast<std::uint32_t>(offers_[1]);
    Link& link = links_[index];
    const std::uint32_t absorbed = link.next;
    link.token = link.merged;
    link.next = links_[absorbed].next;
    // Both lookups come before the updates, so that their cache misses overlap.
    const std::uint64_t on_right = link.next < count ? offer(index, links_[link.next].token) : no_offer;
    const std::uint64_t on_left = index > 0 ? offer(link.previous, link.token) : no_offer;
    if (link.next < count) links_[link.next].previous = index;
    set_offer(absorbed, no_offer);
    set_offer(index, on_right);
    if (index > 0) set_offer(link.previous, on_left);
  }

  std::size_t piece_count = 0;
  for (std::uint32_t index = 0; index < count; index = links_[index].next) {
    pieces_[piece_count++] = {.token = links_[index].token, .end = links_[index].next};
  }
  return {pieces_.data(), piece_count};
}

}  // namespace baton::model

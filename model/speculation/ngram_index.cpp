#include "model/speculation/ngram_index.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace baton::model {
namespace {

constexpr std::array ngram_sizes{1, 2, 4, 12};
// A longer match is no surer.
constexpr int longest_match = 48;
// Of a longer text, the older part has only every 16th place in the table. A copy from there is found a few
// tokens late. So a table takes at most 4 MiB, and a few milliseconds to fill.
constexpr int most_dense_tokens = 1 << 16;
constexpr int sparse_step = 16;

// Each place takes a slot for each n, and the table has at least as many slots.
std::size_t slots_for(int tokens) {
  constexpr int most_places = 1 << 18;
  return std::bit_ceil(ngram_sizes.size() * std::clamp(tokens, 64, most_places));
}

// Calls `use` with the hash of each n-gram that these tokens end in.
template <class Use>
void for_each_ngram(std::span<const Token> tokens, const Use& use) {
  std::uint64_t hash = 1;
  int hashed = 0;
  for (const int size : ngram_sizes) {
    if (size > std::ssize(tokens)) return;
    for (; hashed < size; ++hashed)
      hash = (std::rotl(hash, 23) + static_cast<std::uint32_t>(tokens.rbegin()[hashed])) * 0x9e3779b97f4a7c15;
    use(hash >> 40);
  }
}

int common_suffix(std::span<const Token> left, std::span<const Token> right) {
  left = left.last(std::min<std::size_t>(left.size(), longest_match));
  return static_cast<int>(std::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend()).first -
                          left.rbegin());
}

}  // namespace

void NgramIndex::extend(std::span<const Token> text) {
  const auto size = static_cast<int>(text.size());
  const std::size_t slots = slots_for(size);
  if (slots > places_.size()) {
    places_.assign(slots, 0);
    indexed_ = 0;
  }
  for (int next = indexed_; next < size; next += next < size - most_dense_tokens ? sparse_step : 1)
    for_each_ngram(text.first(next), [&](std::size_t hash) { places_[hash & (slots - 1)] = next; });
  indexed_ = size;
}

std::optional<SuffixMatch> NgramIndex::find(std::span<const Token> text, std::span<const Token> sequence,
                                            int& offset) const {
  const auto size = static_cast<int>(sequence.size());
  SuffixMatch best;
  const auto consider = [&](int next) {
    if (best.length == longest_match || next <= 0 || next >= std::ssize(text) || text[next] == text_break)
      return;
    const int length = common_suffix(text.first(next), sequence);
    if (length <= best.length) return;
    best = {text[next], length};
    offset = next - size;
  };
  consider(size + offset);
  for_each_ngram(sequence, [&](std::size_t hash) { consider(places_[hash & (places_.size() - 1)]); });
  return best.length > 0 ? std::optional(best) : std::nullopt;
}

}  // namespace baton::model

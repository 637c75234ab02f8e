// Finds the merge of two neighbouring tokens, which is the innermost step of byte-pair encoding.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/text/tokenizer/huge_pages.hpp"

namespace baton::model {

struct Merge {
  static constexpr std::uint32_t never = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t rank = never;  // Lower ranks merge first.
  Token result = 0;
};

// A hash table with open addressing, at most half full.
class MergeTable {
 public:
  // Replaces any earlier merge of the pair.
  void set(Token left, Token right, Merge merge) {
    if (are_low(left, right)) {
      low_pairs_[left * low_ids + right] = merge;
      return;
    }
    if (2 * ++count_ > slots_.size()) grow();
    put({pair_of(left, right), merge});
  }

  // The rank is `never` for a pair that does not merge.
  Merge find(Token left, Token right) const {
    if (are_low(left, right)) return low_pairs_[left * low_ids + right];
    const std::uint64_t pair = pair_of(left, right);
    const std::size_t bit = filter_bit(pair);

    if ((filter_[bit / 8] >> (bit % 8) & 1U) == 0) return {};
    return slots_[place_of(pair)].merge;
  }

 private:
  static constexpr std::uint64_t no_pair = std::numeric_limits<std::uint64_t>::max();

  // Published byte-level vocabularies have their bytes among these ids. Half of all lookups are of two bytes,
  // and a plain array keeps the common pairs close together.
  static constexpr std::size_t low_ids = 272;

  static bool are_low(Token left, Token right) {
    return static_cast<std::size_t>(std::max(left, right)) < low_ids;
  }

  struct Slot {
    std::uint64_t pair = no_pair;
    Merge merge;
  };

  static std::uint64_t pair_of(Token left, Token right) {
    return static_cast<std::uint64_t>(left) << 32U | static_cast<std::uint32_t>(right);
  }

  // The multiplier is 2^64 divided by the golden ratio, which spreads neighbouring ids evenly.
  std::size_t filter_bit(std::uint64_t pair) const { return pair * 0x9E3779B97F4A7C15 >> shift_; }

  // The pair's slot, or the free slot that it would take.
  std::size_t place_of(std::uint64_t pair) const {
    std::size_t place = filter_bit(pair) / 8;
    while (slots_[place].pair != pair && slots_[place].pair != no_pair)
      place = (place + 1) & (slots_.size() - 1);
    return place;
  }

  void put(const Slot& slot) {
    const std::size_t bit = filter_bit(slot.pair);
    filter_[bit / 8] |= 1U << (bit % 8);
    slots_[place_of(slot.pair)] = slot;
  }

  void grow() {
    const auto old = std::exchange(slots_, HugePageVector<Slot>(2 * slots_.size()));
    filter_.assign(slots_.size(), 0);
    --shift_;
    for (const Slot& slot : old) {
      if (slot.pair != no_pair) put(slot);
    }
  }

  std::vector<Merge> low_pairs_{low_ids * low_ids};
  HugePageVector<Slot> slots_{2};
  // Eight bits for each slot, set by hash. Most pairs do not merge, and this says so from the CPU's cache.
  HugePageVector<std::uint8_t> filter_ = {0, 0};
  unsigned shift_ = 60;  // Leaves as many bits of a hash as number the filter's bits.
  std::size_t count_ = 0;
};

}  // namespace baton::model

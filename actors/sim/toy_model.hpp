// The stand-in model. A token is a hash of every KV cell before it, as read by every query head, so a cell
// that is wrong, missing or misplaced on any rank changes the answer.
#pragma once

#include <cstdint>
#include <span>

#include "actors/sim/random.hpp"
#include "model/cache/cache_layout.hpp"
#include "model/sampling/token.hpp"

namespace baton::sim {

// What one KV head keeps of one token.
using Cell = std::uint64_t;

struct ToyModel {
  static constexpr int page_tokens = 4;
  static constexpr int vocabulary = 1 << 16;
  static constexpr model::Token end_token = 0;
  // A prompt that starts with one of these kills the rank that prefills it, or the one that decodes it.
  static constexpr model::Token poison_for_prefill = vocabulary;
  static constexpr model::Token poison_for_decode = vocabulary + 1;
  // What a step leaves in the cache when it overflows.
  static constexpr Cell nan = ~Cell{0};
  // A group with the second numerics id sets this bit in its cells. It changes no token, so an answer can be
  // checked wherever it was computed.
  static constexpr Cell other_bit = Cell{1} << 63;
  // With `reads_next_token`, this bit of a cell is the lowest bit of the next position's cell, as an MTP
  // head's row depends on the next token. It changes no token either.
  static constexpr Cell next_bit = Cell{1} << 62;
  static constexpr Cell marks = other_bit | next_bit;
  static constexpr const char* usual_numerics = "usual";
  static constexpr const char* other_numerics = "other";

  int query_heads = 9;
  int kv_heads = 3;
  int state_pages = 0;
  bool reads_next_token = false;
  double draft_accuracy = 0;       // The share of its drafter's guesses that are right.
  float draft_confidence = 0.95F;  // So sure that drafts are tried whatever they cost.

  // Rows are declared large, so that even a short prompt is handed off in many pieces.
  model::CacheLayout layout() const {
    return {.page_tokens = page_tokens,
            .streams = {{.layers = 1, .row_bytes = 32 << 10, .heads = kv_heads, .query_heads = query_heads}},
            .state_pages = state_pages,
            .depends_on_next_token = reads_next_token};
  }

  int kv_head_of(int query_head) const { return query_head / (query_heads / kv_heads); }

  static Cell cell(model::Token token, int position, int kv_head) {
    return mix(mix(token) + 64 * static_cast<std::uint64_t>(position) + kv_head) & ~marks;
  }

  // Where a position's cell for a head is in its page.
  int index_of(int position, int kv_head) const { return position % page_tokens * kv_heads + kv_head; }

  // A head's state after one more token, which left this cell.
  static Cell next_state(Cell state, Cell cell) { return mix(state + (cell & ~marks)); }

  // A query head's share of the sum that decides the next token. Shares add up in any order.
  static std::uint64_t read(Cell cell, int position, int query_head) {
    return (cell & ~marks) *
           (128 * static_cast<std::uint64_t>(position) + 2 * static_cast<std::uint64_t>(query_head) + 1);
  }

  // What all heads read at one position, if the cache is right.
  std::uint64_t read_all(model::Token token, int position) const {
    std::uint64_t sum = 0;
    for (int head = 0; head < query_heads; ++head) {
      sum += read(cell(token, position, kv_head_of(head)), position, head);
    }
    return sum;
  }

  // One token in 32 is the end token.
  static model::Token sample(std::uint64_t sum, std::uint64_t seed) {
    const auto token = static_cast<model::Token>(mix(sum + mix(seed)) % vocabulary);
    return token % 32 == 0 ? end_token : token;
  }
};

}  // namespace baton::sim

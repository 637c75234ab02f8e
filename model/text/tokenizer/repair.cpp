#include "model/text/tokenizer/repair.hpp"

#include <array>
#include <cstdint>

#include "model/text/tokenizer/rewriter.hpp"
#include "model/text/tokenizer/scanning.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {
namespace {

// What a validator expects of the next byte. Some lead bytes narrow the range of the byte after them.
enum Expecting : std::uint8_t {
  nothing,
  lead,
  one_more,
  two_more,
  three_more,
  past_e0,
  past_ed,
  past_f0,
  past_f4
};

constexpr unsigned state_bits = 6;

// A byte's row holds the next state for each state. States are kept as their shifts within a row, so that a
// step is one shift and has no branch to mispredict. `nothing` is 0, which every unlisted step leads to.
constexpr auto validator_rows = [] {
  std::array<std::uint64_t, 256> rows{};
  const auto allow = [&](Expecting from, int first, int last, Expecting to) {
    for (int byte = first; byte <= last; ++byte) {
      rows[byte] |= std::uint64_t{to} * state_bits << (from * state_bits);
    }
  };
  allow(lead, 0x00, 0x7F, lead);
  allow(lead, 0xC2, 0xDF, one_more);
  allow(lead, 0xE0, 0xE0, past_e0);
  allow(lead, 0xE1, 0xEC, two_more);
  allow(lead, 0xED, 0xED, past_ed);
  allow(lead, 0xEE, 0xEF, two_more);
  allow(lead, 0xF0, 0xF0, past_f0);
  allow(lead, 0xF1, 0xF3, three_more);
  allow(lead, 0xF4, 0xF4, past_f4);
  allow(one_more, 0x80, 0xBF, lead);
  allow(two_more, 0x80, 0xBF, one_more);
  allow(three_more, 0x80, 0xBF, two_more);
  allow(past_e0, 0xA0, 0xBF, one_more);
  allow(past_ed, 0x80, 0x9F, one_more);
  allow(past_f0, 0x90, 0xBF, two_more);
  allow(past_f4, 0x80, 0x8F, two_more);
  return rows;
}();

bool is_all_ascii(std::string_view bytes) {
  scanning::Eight seen = 0;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) seen |= scanning::read_eight(bytes.data());
  for (const char byte : bytes) seen |= static_cast<std::uint8_t>(byte);
  return (seen & scanning::top_bits) == 0;
}

bool is_valid_block(std::string_view bytes) {
  if (is_all_ascii(bytes)) return true;
  constexpr std::uint64_t mask = (1U << state_bits) - 1;
  constexpr std::uint64_t start = std::uint64_t{lead} * state_bits;
  std::uint64_t state = start;
  for (const char byte : bytes) state = validator_rows[static_cast<std::uint8_t>(byte)] >> (state & mask);
  return (state & mask) == start;
}

}  // namespace

std::string_view repair_utf8(std::string_view bytes, std::string& storage, Pace& pace) {
  Rewriter repaired(bytes, bytes.size() * replacement_character.size(), storage, pace);
  while (!bytes.empty()) {
    std::string_view block = bytes.substr(0, Pace::block);
    if (block.size() < bytes.size()) block.remove_suffix(unfinished_utf8_bytes(block));
    if (is_valid_block(block)) {
      repaired.append(block);
    } else {
      repaired.append(valid_utf8(block));
    }
    bytes.remove_prefix(block.size());
    pace.spend(block.size());
  }
  return repaired.text();
}

}  // namespace baton::model

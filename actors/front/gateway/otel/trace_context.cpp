#include "actors/front/gateway/otel/trace_context.hpp"

#include <algorithm>
#include <span>

#include "actors/front/gateway/otel/header_list.hpp"

namespace baton::otel {
namespace {

// The limits that W3C sets for `tracestate`.
constexpr std::size_t most_members = 32;
constexpr std::size_t longest_key_or_value = 256;
constexpr std::size_t longest_state = 512;
constexpr std::size_t longest_short_member = 128;

// Takes one field from the front of `text`, with the dash after it unless the text ends there.
bool take_hex_field(std::string_view& text, std::span<std::uint8_t> bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  const std::string_view field = text.substr(0, text.find('-'));
  if (field.size() != 2 * bytes.size() || field.find_first_not_of(digits) != std::string_view::npos)
    return false;
  for (std::size_t index = 0; index < bytes.size(); ++index)
    bytes[index] = 16 * digits.find(field[2 * index]) + digits.find(field[2 * index + 1]);
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return true;
}

std::string_view key_of(std::string_view member) {
  return member.substr(0, member.find('='));
}

bool is_state_member(std::string_view member) {
  constexpr std::string_view signs = "_-*/@";
  const auto is_in_key = [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
           signs.find(letter) != std::string_view::npos;
  };
  const auto is_in_value = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '='; };
  const std::string_view key = key_of(member);
  const std::string_view value = member.substr(std::min(key.size() + 1, member.size()));
  return !key.empty() && !value.empty() && std::max(key.size(), value.size()) <= longest_key_or_value &&
         signs.find(key.front()) == std::string_view::npos &&
         std::all_of(key.begin(), key.end(), is_in_key) &&
         std::all_of(value.begin(), value.end(), is_in_value);
}

}  // namespace

// A later version may add fields after the flags, and is read as far as version 0 goes.
std::optional<Parent> parse_traceparent(std::string_view header) {
  constexpr std::size_t length_of_version_0 = 55;
  std::string_view rest = header = without_blanks(header);
  Parent parent;
  std::uint8_t version = 0;
  if (!take_hex_field(rest, {&version, 1}) || !take_hex_field(rest, parent.trace_id) ||
      !take_hex_field(rest, parent.span_id) || !take_hex_field(rest, {&parent.flags, 1}))
    return std::nullopt;
  if (version == 0xFF || (version == 0 && header.size() != length_of_version_0)) return std::nullopt;
  if (parent.trace_id == TraceId() || parent.span_id == SpanId()) return std::nullopt;
  parent.flags &= sampled_flag | random_id_flag;
  return parent;
}

std::string parse_tracestate(std::string_view header) {
  std::vector<std::string_view> members = members_of(header);
  if (members.empty() || members.size() > most_members) return {};
  std::size_t length = members.size() - 1;
  for (auto member = members.begin(); member != members.end(); ++member) {
    const auto has_its_key = [&](std::string_view other) { return key_of(other) == key_of(*member); };
    if (!is_state_member(*member) || std::any_of(members.begin(), member, has_its_key)) return {};
    length += member->size();
  }
  // Long members go first, and then the oldest, which are at the end.
  for (const std::size_t longest_kept : {longest_short_member, std::size_t{0}}) {
    for (std::size_t index = members.size(); index-- > 0 && length > longest_state;) {
      if (members[index].size() <= longest_kept) continue;
      length -= std::min(members[index].size() + 1, length);
      members.erase(members.begin() + static_cast<std::ptrdiff_t>(index));
    }
  }
  std::string state;
  for (const std::string_view member : members) state.append(state.empty() ? "" : ",").append(member);
  return state;
}

}  // namespace baton::otel

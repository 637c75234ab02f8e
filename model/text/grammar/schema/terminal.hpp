// A terminal of a grammar: a regular language, matched byte by byte as UTF-8 or as a JSON string.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/text/grammar/schema/language.hpp"
#include "third_party/xgrammar_terminals.hpp"

namespace baton::model::grammar {

enum class Spelling : std::uint8_t {
  plain,
  // A JSON string with its quotes. Lengths count characters, however they are escaped. Printable ASCII may
  // not be written with \u.
  json_string,
};

// The form in which a terminal is kept and sent. The language must not be empty.
std::string pack_terminal(const Language& language, Spelling spelling);
std::unique_ptr<xgrammar::Terminal> unpack_terminal(std::string_view packed);

}  // namespace baton::model::grammar

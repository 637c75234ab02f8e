// A compiled grammar, and the serialized form in which it goes from the front to the ranks.
#pragma once

#include <xgrammar/compiler.h>

#include <memory>
#include <string>
#include <string_view>

#include "third_party/xgrammar_terminals.hpp"

namespace baton::model::grammar {

struct Loaded {
  xgrammar::CompiledGrammar rules;
  std::shared_ptr<xgrammar::Terminals> terminals;
};

// Takes the JSON of a structural tag. It has no limit on time or memory. Throws for a tag that it refuses.
std::string compile(const std::string& structural_tag, const xgrammar::TokenizerInfo& vocabulary);

// Whether the grammar is tagged with our grammar_format. The two functions below take only such grammars.
bool is_readable(std::string_view compiled);
Loaded load(std::string_view compiled, const xgrammar::TokenizerInfo& vocabulary);
// The memory that the token masks of the grammar's rules take once it is loaded. Its terminals' masks are
// extra.
std::size_t mask_bytes(std::string_view compiled);

}  // namespace baton::model::grammar

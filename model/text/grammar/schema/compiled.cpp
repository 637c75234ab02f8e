// A compiled grammar's bytes are: a line with the format's tag, each terminal after its size, a size of 0,
// and then XGrammar's part.
#include "model/text/grammar/schema/compiled.hpp"

#include <fmt/core.h>

#include <cassert>
#include <charconv>
#include <vector>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/grammar_format.hpp"
#include "model/text/grammar/schema/lowering.hpp"
#include "model/text/grammar/schema/terminal.hpp"
#include "third_party/xgrammar_hooks.hpp"
#include "third_party/xgrammar_packing.hpp"

namespace baton::model::grammar {
namespace {

std::string format_tag() {
  return fmt::format("baton grammar {}\n", grammar_format);
}

// Leaves XGrammar's part in `compiled`.
std::vector<std::string_view> take_terminals(std::string_view& compiled) {
  assert(is_readable(compiled));
  compiled.remove_prefix(format_tag().size());
  std::vector<std::string_view> terminals;
  while (true) {
    std::size_t size = 0;
    const char* line_end = std::from_chars(compiled.begin(), compiled.end(), size).ptr;
    compiled = compiled.substr(line_end + 1 - compiled.begin());
    if (size == 0) return terminals;
    terminals.push_back(compiled.substr(0, size));
    compiled = compiled.substr(size);
  }
}

template <class Texts>
std::shared_ptr<xgrammar::Terminals> unpack_terminals(const Texts& packed,
                                                      const xgrammar::TokenizerInfo& vocabulary) {
  std::vector<std::unique_ptr<xgrammar::Terminal>> terminals;
  for (const std::string_view terminal : packed) terminals.push_back(unpack_terminal(terminal));
  return std::make_shared<xgrammar::Terminals>(std::move(terminals), vocabulary);
}

}  // namespace

std::string compile(const std::string& structural_tag, const xgrammar::TokenizerInfo& vocabulary) {
  const LoweredTag lowered = lower(structural_tag);
  const auto terminals = unpack_terminals(lowered.terminals, vocabulary);
  const xgrammar::TerminalScope scope(*terminals);
  xgrammar::GrammarCompiler compiler(vocabulary, /*max_threads=*/1);
  const xgrammar::CompiledGrammar rules = compiler.CompileStructuralTag(lowered.structural_tag);
  // The matcher copies itself to follow such rules, which spend_work() does not count.
  if (xgrammar::has_budgets(rules.GetGrammar())) {
    throw GrammarError("max_tokens and max_chars are not supported within a grammar");
  }
  std::string compiled = format_tag();
  for (const std::string& terminal : lowered.terminals)
    compiled += fmt::format("{}\n", terminal.size()) + terminal;
  return compiled + "0\n" + xgrammar::pack(rules);
}

bool is_readable(std::string_view compiled) {
  return compiled.starts_with(format_tag());
}

Loaded load(std::string_view compiled, const xgrammar::TokenizerInfo& vocabulary) {
  const auto terminals = unpack_terminals(take_terminals(compiled), vocabulary);
  Loaded loaded{xgrammar::unpack(compiled, vocabulary), terminals};
  terminals->bind(loaded.rules.GetGrammar());
  return loaded;
}

std::size_t mask_bytes(std::string_view compiled) {
  take_terminals(compiled);
  return xgrammar::unpacked_bytes(compiled);
}

}  // namespace baton::model::grammar

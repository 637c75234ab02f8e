// Builds a context-free grammar, and prints it in XGrammar's EBNF.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/text/grammar/schema/terminal.hpp"

namespace baton::model::grammar {

// The terminals of one compiled grammar, from pack_terminal(), with their numbers.
using TerminalNumbers = std::map<std::string, int>;

using Rule = int;
using Sequence = std::vector<Rule>;

// Equal rules are made once.
class Rules {
 public:
  static constexpr Rule nothing = 0;  // No text matches it.
  static constexpr Rule empty = 1;

  explicit Rules(TerminalNumbers& terminals);

  Rule literal(std::string_view text);
  Rule terminal(const Language& language, Spelling spelling = Spelling::plain);
  Rule choice(std::vector<Sequence> options);
  Rule sequence(Sequence parts) { return choice({std::move(parts)}); }
  Rule maybe(Rule rule) { return choice({{}, {rule}}); }
  Rule repeat(Rule rule, int least, int most);

  // For a rule that may refer to itself.
  Rule declare();
  void define(Rule rule, std::vector<Sequence> options);

  // For each rule, whether any text matches it.
  std::vector<bool> find_finishable() const;
  // Leaves out each option that can never be finished, which would be a dead end. Returns nothing if the root
  // can never be finished.
  std::optional<std::string> ebnf(Rule root) const;

 private:
  struct Entry {
    std::string text;  // For a literal or a terminal, its EBNF.
    bool is_terminal = false;
    std::vector<Sequence> options;
  };

  Rule leaf(std::string text, bool is_terminal);
  Rule exactly(Rule rule, int count);
  Rule at_most(Rule rule, int count);

  TerminalNumbers& terminals_;
  std::vector<Entry> entries_;
  std::map<std::string, Rule> leaves_;
  std::map<std::vector<Sequence>, Rule> choices_;
};

}  // namespace baton::model::grammar

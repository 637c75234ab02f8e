#include "model/text/grammar/schema/rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "model/text/grammar/schema/errors.hpp"

namespace baton::model::grammar {
namespace {

constexpr std::size_t most_rules = 100'000;

// No answer is long enough for more items, and each doubling of a count is one more level for the parser to
// follow.
constexpr int most_counted = 1 << 20;

}  // namespace

Rules::Rules(TerminalNumbers& terminals) : terminals_(terminals) {
  choices_[{}] = declare();
  choices_[{Sequence()}] = declare();
  define(empty, {Sequence()});
}

Rule Rules::leaf(std::string text, bool is_terminal) {
  if (const auto known = leaves_.find(text); known != leaves_.end()) return known->second;
  const Rule rule = leaves_[text] = declare();
  entries_[rule] = {std::move(text), is_terminal};
  return rule;
}

Rule Rules::literal(std::string_view text) {
  std::string quoted;
  for (const char byte : text) {
    const bool is_plain = static_cast<unsigned char>(byte) >= ' ' && byte != '"' && byte != '\\';
    quoted += is_plain ? std::string(1, byte) : fmt::format("\\u{:04x}", static_cast<int>(byte));
  }
  return text.empty() ? empty : leaf('"' + quoted + '"', /*is_terminal=*/false);
}

Rule Rules::terminal(const Language& language, Spelling spelling) {
  if (language.is_empty()) return nothing;
  const auto entry =
      terminals_.try_emplace(pack_terminal(language, spelling), static_cast<int>(terminals_.size()));
  const Rule rule = leaf(xgrammar::terminal_ebnf(entry.first->second), /*is_terminal=*/true);
  // To the parser, a terminal has at least one byte.
  return spelling == Spelling::plain && language.states[0].accepts ? maybe(rule) : rule;
}

Rule Rules::choice(std::vector<Sequence> options) {
  std::set<Sequence> distinct;
  for (Sequence& option : options) {
    std::erase(option, empty);
    if (std::ranges::count(option, nothing) == 0) distinct.insert(std::move(option));
  }
  options.assign(distinct.begin(), distinct.end());
  if (options.size() == 1 && options[0].size() == 1) return options[0][0];
  if (const auto known = choices_.find(options); known != choices_.end()) return known->second;
  const Rule rule = choices_[options] = declare();
  define(rule, std::move(options));
  return rule;
}

// Counts go by pairs, and pairs of pairs, so a count of n takes log n rules and stays unambiguous.
Rule Rules::exactly(Rule rule, int count) {
  if (count == 0) return empty;
  return sequence({exactly(sequence({rule, rule}), count / 2), count % 2 == 1 ? rule : empty});
}

Rule Rules::at_most(Rule rule, int count) {
  if (count == 0) return empty;
  if (count % 2 == 0) return choice({{}, {rule, at_most(rule, count - 1)}});
  return sequence({at_most(sequence({rule, rule}), count / 2), maybe(rule)});
}

Rule Rules::repeat(Rule rule, int least, int most) {
  if (least > most) return nothing;
  if (most != unbounded)
    return sequence({exactly(rule, least), at_most(rule, std::min(most - least, most_counted))});
  const Rule more = declare();
  define(more, {{}, {rule, more}});
  return sequence({exactly(rule, least), more});
}

Rule Rules::declare() {
  if (entries_.size() == most_rules)
    throw Unenforceable(fmt::format("it takes more than {} rules", most_rules));
  entries_.emplace_back();
  return static_cast<Rule>(entries_.size()) - 1;
}

void Rules::define(Rule rule, std::vector<Sequence> options) {
  entries_[rule].options = std::move(options);
}

std::vector<bool> Rules::find_finishable() const {
  struct Waiting {
    Rule rule;
    std::size_t unfinished_parts;
  };
  std::vector<Waiting> options;
  std::vector<std::vector<std::size_t>> uses(entries_.size());
  std::vector<Rule> found;
  for (Rule rule = 0; rule < std::ssize(entries_); ++rule) {
    if (!entries_[rule].text.empty()) found.push_back(rule);
    for (const Sequence& option : entries_[rule].options) {
      if (option.empty()) found.push_back(rule);
      for (const Rule part : option) uses[part].push_back(options.size());
      options.push_back({rule, option.size()});
    }
  }
  std::vector<bool> finishable(entries_.size());
  for (std::size_t done = 0; done < found.size(); ++done) {
    if (finishable[found[done]]) continue;
    finishable[found[done]] = true;
    for (const std::size_t use : uses[found[done]]) {
      if (--options[use].unfinished_parts == 0) found.push_back(options[use].rule);
    }
  }
  return finishable;
}

std::optional<std::string> Rules::ebnf(Rule root) const {
  const std::vector<bool> finishable = find_finishable();
  if (!finishable[root]) return std::nullopt;
  std::vector<Rule> used;
  std::vector<bool> is_used(entries_.size());
  const auto mention = [&](Rule rule) {
    if (!entries_[rule].text.empty() && !entries_[rule].is_terminal) return entries_[rule].text;
    if (!is_used[rule]) used.push_back(rule);
    is_used[rule] = true;
    return fmt::format("r{}", rule);
  };
  std::string text = fmt::format("root ::= {}\n", mention(root));
  for (std::size_t done = 0; done < used.size();) {  // It grows as rules are mentioned.
    const Rule rule = used[done++];
    const Entry& entry = entries_[rule];
    std::vector<std::string> options;
    for (const Sequence& option : entry.options) {
      if (!std::ranges::all_of(option, [&](Rule part) -> bool { return finishable[part]; })) continue;
      options.emplace_back(option.empty() ? "\"\"" : "");
      for (const Rule part : option) options.back() += " " + mention(part);
    }
    text += fmt::format("r{} ::= {}{}\n", rule, entry.text, fmt::join(options, " |"));
  }
  return text;
}

}  // namespace baton::model::grammar

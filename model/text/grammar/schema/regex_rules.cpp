#include "model/text/grammar/schema/regex_rules.hpp"

#include <algorithm>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/regex.hpp"
#include "model/text/grammar/schema/regex_parser.hpp"

namespace baton::model::grammar {
namespace {

using Kind = Expression::Kind;

// Rules cannot look around, so anchors may stand only at the two ends, where they always hold.
bool needs_context(const Expression& expression, bool is_first, bool is_last) {
  if (expression.kind == Kind::start) return !is_first;
  if (expression.kind == Kind::end) return !is_last;
  if (expression.kind == Kind::lookahead || expression.kind == Kind::lookbehind) return true;
  const bool is_choice = expression.kind == Kind::choice;
  const bool is_sequence = expression.kind == Kind::sequence;
  return std::ranges::any_of(expression.parts, [&](const Expression& part) {
    return needs_context(part, is_first && (is_choice || (is_sequence && &part == &expression.parts.front())),
                         is_last && (is_choice || (is_sequence && &part == &expression.parts.back())));
  });
}

Rule rule_by_parts(const Expression& expression, Rules& rules) {
  if (expression.kind == Kind::character) return rules.terminal(runs_of(expression.in_every_engine, 1, 1));
  if (expression.kind == Kind::repeat && expression.parts[0].kind == Kind::character) {
    return rules.terminal(
        runs_of(expression.parts[0].in_every_engine, expression.min_count, expression.max_count));
  }
  Sequence parts;
  for (const Expression& part : expression.parts) parts.push_back(rule_by_parts(part, rules));
  if (expression.kind == Kind::repeat)
    return rules.repeat(parts[0], expression.min_count, expression.max_count);
  if (expression.kind != Kind::choice) return rules.sequence(parts);
  std::vector<Sequence> options;
  for (const Rule part : parts) options.push_back({part});
  return rules.choice(std::move(options));
}

}  // namespace

Rule regex_rule(std::string_view pattern, Rules& rules) {
  try {
    return rules.terminal(full_matches(pattern));
  } catch (const Unenforceable&) {
    const Expression whole = parse_regex(pattern);
    if (needs_context(whole, /*is_first=*/true, /*is_last=*/true)) throw;
    return rule_by_parts(whole, rules);
  }
}

}  // namespace baton::model::grammar

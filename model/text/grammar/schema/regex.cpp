// A regex becomes an NFA, and then a DFA by the subset construction. A lookahead runs beside the thread that
// passed it, as a DFA state that must accept the rest of the text, or must not.
#include "model/text/grammar/schema/regex.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/regex_parser.hpp"

namespace baton::model::grammar {
namespace {

constexpr std::size_t most_nfa_nodes = 400'000;
// Threads visited for one DFA. They take about a second.
constexpr std::int64_t most_thread_visits = 8'000'000;

// Gives each distinct value a number, from 0.
template <class Value>
class Numbering {
 public:
  int number_of(Value value) {
    const auto entry = numbers_.try_emplace(std::move(value), size());
    if (entry.second) values_.push_back(&entry.first->first);
    return entry.first->second;
  }

  const Value& operator[](int number) const { return *values_[number]; }
  int size() const { return static_cast<int>(values_.size()); }

 private:
  std::map<Value, int> numbers_;
  std::vector<const Value*> values_;
};

struct Nfa {
  enum class Kind : std::uint8_t { match, character, fork, lookahead, lookbehind };

  struct Node {
    Kind kind;
    int next = 0;
    int operand = 0;  // A fork's other way, a lookahead's first node, or else a set of characters.
    bool is_negative = false;
    // For the characters of x{0,n}, the node of the last. One with a higher number has more repeats to spare.
    int run = 0;
  };

  static constexpr int match = 0;  // Whatever follows.

  std::vector<Node> nodes{{Kind::match}};
  Numbering<std::vector<Range>> sets;

  int add(Node node) {
    if (nodes.size() == most_nfa_nodes) {
      throw Unenforceable(fmt::format("its repeats unroll to more than {} steps", most_nfa_nodes));
    }
    nodes.push_back(node);
    return static_cast<int>(nodes.size()) - 1;
  }

  int any_character() { return sets.number_of(CharacterSet::all().ranges()); }

  int set_of(const Expression& character, Reading reading) {
    return sets.number_of(
        (reading == Reading::sure ? character.in_every_engine : character.in_some_engine).ranges());
  }

  int add_text_end(int next) {
    return add({Kind::lookahead, next, add({Kind::character, match, any_character()}), /*is_negative=*/true});
  }

  // Python's $ also matches before a last line break.
  int add_dollar(int next, Reading reading) {
    if (reading == Reading::sure) return add_text_end(next);
    const int end = add_text_end(match);
    const int line_break = add({Kind::character, end, sets.number_of({{'\n', '\n'}})});
    return add({Kind::lookahead, next, add({Kind::fork, end, line_break})});
  }

  int add_repeat(const Expression& repeat, int next, Reading reading) {
    int first = next;
    if (repeat.max_count == unbounded) {
      first = add({Kind::fork, next});
      const int body = add(repeat.parts[0], first, reading);
      nodes[first].operand = body;
    } else {
      const auto run = static_cast<int>(nodes.size());
      for (int count = repeat.min_count; count < repeat.max_count; ++count) {
        const int body = add(repeat.parts[0], first, reading);
        if (repeat.parts[0].kind == Expression::Kind::character) nodes[body].run = run;
        first = add({Kind::fork, next, body});
      }
    }
    for (int count = 0; count < repeat.min_count; ++count) {
      const int earlier = add(repeat.parts[0], first, reading);
      if (std::exchange(first, earlier) == earlier) break;  // The part is empty.
    }
    return first;
  }

  // Returns the node that matches `expression` and then goes on to `next`.
  int add(const Expression& expression, int next, Reading reading) {
    const std::vector<Expression>& parts = expression.parts;
    const Reading inner = expression.is_negative ? opposite(reading) : reading;
    switch (expression.kind) {
      case Expression::Kind::character:
        return add({Kind::character, next, set_of(expression, reading)});
      case Expression::Kind::sequence:
        for (auto part = parts.rbegin(); part != parts.rend(); ++part) next = add(*part, next, reading);
        return next;
      case Expression::Kind::choice: {
        int first = add(parts[0], next, reading);
        for (std::size_t index = 1; index < parts.size(); ++index) {
          first = add({Kind::fork, first, add(parts[index], next, reading)});
        }
        return first;
      }
      case Expression::Kind::repeat:
        return add_repeat(expression, next, reading);
      case Expression::Kind::start:
        return add({Kind::lookbehind, next, any_character(), /*is_negative=*/true});
      case Expression::Kind::end:
        return add_dollar(next, reading);
      case Expression::Kind::lookahead:
        return add({Kind::lookahead, next, add(parts[0], match, inner), expression.is_negative});
      case Expression::Kind::lookbehind:
        return add({Kind::lookbehind, next, set_of(parts[0], inner), expression.is_negative});
    }
    return next;
  }
};

class SubsetConstruction {
 public:
  explicit SubsetConstruction(const Nfa& nfa) : nfa_(nfa) {
    duties_.number_of({});
    states_.number_of({});
    states_.number_of({{Nfa::match, no_duties}});
    classes_.number_of({});
    cut_alphabet();
  }

  Language language(int first_node) {
    const int start = state_from({{first_node, no_duties}}, no_character);
    return explore(start, [this](int state, const auto& add_edge) {
      for (const auto& [range, kind] : alphabet_) {
        if (const int next = step(state, kind); next != never) add_edge(range.first, range.last, next);
      }
      return accepts(state);
    });
  }

 private:
  using Duty = std::pair<int, bool>;   // A lookahead's state, and whether it must fail.
  using Thread = std::pair<int, int>;  // A node, and the number of a set of duties.

  static constexpr int no_duties = 0;
  static constexpr int never = 0;  // The two states whose outcome is settled.
  static constexpr int always = 1;
  static constexpr int no_character = 0;  // The class that is in no set.

  // Characters that are in the same sets make one class.
  void cut_alphabet() {
    std::map<char32_t, std::vector<int>> toggled;
    for (int set = 0; set < nfa_.sets.size(); ++set) {
      for (const Range& range : nfa_.sets[set]) {
        toggled[range.first].push_back(set);
        toggled[range.last + 1].push_back(set);
      }
    }
    std::set<int> inside;
    char32_t first = 0;
    for (const auto& [cut, sets] : toggled) {
      if (!inside.empty()) {
        alphabet_.emplace_back(Range{first, cut - 1}, classes_.number_of({inside.begin(), inside.end()}));
      }
      for (const int set : sets) {
        if (inside.erase(set) == 0) inside.insert(set);
      }
      first = cut;
    }
  }

  bool is_in(int kind, int set) const { return std::ranges::binary_search(classes_[kind], set); }

  // Returns nothing if one of the duties has failed.
  std::optional<int> unsettled(std::vector<Duty> duties) {
    const auto has_failed = [](Duty duty) { return duty.first == (duty.second ? always : never); };
    if (std::ranges::any_of(duties, has_failed)) return std::nullopt;
    std::erase_if(duties, [](Duty duty) { return duty.first == always || duty.first == never; });
    std::ranges::sort(duties);
    duties.erase(std::unique(duties.begin(), duties.end()), duties.end());
    return duties_.number_of(std::move(duties));
  }

  void count_visits(std::size_t threads) {
    visits_ += static_cast<std::int64_t>(threads);
    if (visits_ > most_thread_visits) throw Unenforceable("it can match in too many ways");
  }

  // Follows the threads as far as they go without reading. `previous` is the class of the last character.
  int state_from(std::vector<Thread> pending, int previous) {
    std::set<Thread> seen;
    std::vector<Thread> waiting;
    while (!pending.empty()) {
      const Thread thread = pending.back();
      pending.pop_back();
      if (!seen.insert(thread).second) continue;
      if (thread == Thread(Nfa::match, no_duties)) return always;
      const Nfa::Node& node = nfa_.nodes[thread.first];
      if (node.kind == Nfa::Kind::fork) {
        pending.insert(pending.end(), {{node.next, thread.second}, {node.operand, thread.second}});
      } else if (node.kind == Nfa::Kind::lookbehind) {
        if (is_in(previous, node.operand) != node.is_negative) pending.emplace_back(node.next, thread.second);
      } else if (node.kind == Nfa::Kind::lookahead) {
        std::vector<Duty> duties = duties_[thread.second];
        duties.emplace_back(state_from({{node.operand, no_duties}}, previous), node.is_negative);
        if (const auto left = unsettled(std::move(duties))) pending.emplace_back(node.next, *left);
      } else {
        waiting.push_back(thread);
      }
    }
    count_visits(seen.size());
    // Of the threads in one run, the thread with the most repeats to spare matches all that the others can.
    // Keeping them all would give .{0,99}x.{0,99} a state for each set of places that an x has had.
    std::ranges::sort(waiting, std::greater());
    std::set<Thread> runs;
    std::erase_if(waiting, [&](Thread thread) {
      const int run = nfa_.nodes[thread.first].run;
      return run != 0 && !runs.emplace(run, thread.second).second;
    });
    return states_.number_of(std::move(waiting));
  }

  int step(int state, int kind) {
    steps_.resize(states_.size());
    steps_[state].resize(classes_.size(), no_state);
    if (steps_[state][kind] != no_state) return steps_[state][kind];
    count_visits(states_[state].size());
    std::vector<Thread> moved;
    for (const Thread& thread : states_[state]) {
      const Nfa::Node& node = nfa_.nodes[thread.first];
      if (node.kind == Nfa::Kind::character && !is_in(kind, node.operand)) continue;
      std::vector<Duty> duties = duties_[thread.second];
      for (Duty& duty : duties) duty.first = step(duty.first, kind);
      if (const auto left = unsettled(std::move(duties))) moved.emplace_back(node.next, *left);
    }
    return steps_[state][kind] = state_from(std::move(moved), kind);
  }

  bool accepts(int state) const {
    const auto is_met = [this](Duty duty) { return accepts(duty.first) != duty.second; };
    return std::ranges::any_of(states_[state], [&](Thread thread) {
      return thread.first == Nfa::match && std::ranges::all_of(duties_[thread.second], is_met);
    });
  }

  const Nfa& nfa_;
  Numbering<std::vector<int>> classes_;          // Each as the sets that it is in.
  std::vector<std::pair<Range, int>> alphabet_;  // Ascending ranges, with their classes.
  Numbering<std::vector<Duty>> duties_;
  Numbering<std::vector<Thread>> states_;
  std::vector<std::vector<int>> steps_;  // By state and class, where known.
  std::int64_t visits_ = 0;
};

// A regex such as ^[a-z ]{1,500}$ needs no state for each count, and so no token mask for each.
std::optional<Language> as_one_run(const Expression& whole, bool is_anchored) {
  using Kind = Expression::Kind;
  const std::vector<Expression>& parts = whole.parts;
  const bool has_anchors = whole.kind == Kind::sequence && parts.size() == 3 &&
                           parts[0].kind == Kind::start && parts[2].kind == Kind::end;
  if (!has_anchors && !is_anchored) return std::nullopt;
  const Expression& run = has_anchors ? parts[1] : whole;
  if (run.kind != Kind::repeat || run.parts[0].kind != Kind::character) return std::nullopt;
  return runs_of(run.parts[0].in_every_engine, run.min_count, run.max_count);
}

Language language_of(std::string_view pattern, Reading reading, bool is_anchored) {
  const Expression whole = parse_regex(pattern);
  if (reading == Reading::sure) {
    if (auto run = as_one_run(whole, is_anchored)) return std::move(*run);
  }
  Nfa nfa;
  int first = nfa.add(whole, is_anchored ? nfa.add_text_end(Nfa::match) : Nfa::match, reading);
  if (!is_anchored) {
    first = nfa.add({Nfa::Kind::fork, first});
    const int skip = nfa.add({Nfa::Kind::character, first, nfa.any_character()});
    nfa.nodes[first].operand = skip;
  }
  return SubsetConstruction(nfa).language(first);
}

}  // namespace

Language full_matches(std::string_view pattern, Reading reading) {
  return language_of(pattern, reading, /*is_anchored=*/true);
}

Language partial_matches(std::string_view pattern, Reading reading) {
  return language_of(pattern, reading, /*is_anchored=*/false);
}

Language containing(std::string_view part) {
  std::string pattern;
  for (const char32_t character : code_points_of(part)) {
    pattern += fmt::format("\\u{{{:x}}}", static_cast<std::uint32_t>(character));
  }
  return partial_matches(pattern, Reading::sure);
}

}  // namespace baton::model::grammar

// Regular languages over code points: a DFA, and a bound on the length.
#pragma once

#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/text/grammar/schema/character_set.hpp"

namespace baton::model::grammar {

inline constexpr int unbounded = std::numeric_limits<int>::max();
inline constexpr int no_state = -1;

struct Language {
  struct Edge {
    char32_t first;
    char32_t last;
    int target;
  };

  struct State {
    std::vector<Edge> edges;  // Ascending.
    bool accepts = false;
    int shortest = 0;  // The fewest characters that lead from here to a state that accepts.
  };

  // The first state is the start. Every state can reach a state that accepts, so an empty language has no
  // states.
  std::vector<State> states;
  // Kept outside the DFA, since counting the length would multiply its states.
  int max_length = unbounded;

  bool is_empty() const { return states.empty() || states[0].shortest > max_length; }
  bool has(std::string_view text) const;
  int next(int state, char32_t character) const;
};

// Fills in `shortest`, and drops the states that lead nowhere.
Language trimmed(std::vector<Language::State> states);

// Throws Unenforceable if a DFA of this size is past the limit.
void check_size(std::size_t states, std::size_t edges);

// Builds a DFA whose states are the values of `Key` that can be reached from `start`. `visit(key, add_edge)`
// calls `add_edge(first, last, next_key)` in ascending order, and returns whether the state accepts.
template <class Key, class Visit>
Language explore(const Key& start, const Visit& visit) {
  std::map<Key, int> numbers{{start, 0}};
  std::vector<Key> keys{start};
  std::vector<Language::State> states;
  std::size_t edge_count = 0;
  while (states.size() < keys.size()) {
    std::vector<Language::Edge> edges;
    const auto add_edge = [&](char32_t first, char32_t last, const Key& next) {
      const auto entry = numbers.try_emplace(next, static_cast<int>(keys.size()));
      if (entry.second) keys.push_back(next);
      const int target = entry.first->second;
      if (edges.empty() || edges.back().target != target || edges.back().last + 1 != first) {
        edges.push_back({first, last, target});
      }
      edges.back().last = last;
    };
    const bool accepts = visit(Key(keys[states.size()]), add_edge);
    edge_count += edges.size();
    check_size(keys.size(), edge_count);
    states.push_back({.edges = std::move(edges), .accepts = accepts});
  }
  return trimmed(std::move(states));
}

// Any text of these characters with a length in the range.
Language runs_of(const CharacterSet& characters, int min_length = 0, int max_length = unbounded);
Language just(const std::vector<std::string>& texts);

Language intersection(const Language& left, const Language& right);
Language difference(const Language& kept, const Language& removed);

}  // namespace baton::model::grammar

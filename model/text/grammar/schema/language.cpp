#include "model/text/grammar/schema/language.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "model/text/grammar/schema/errors.hpp"

namespace baton::model::grammar {
namespace {

// An edge takes 12 bytes of a compiled grammar. Zod's pattern for host names has 30,000 states.
constexpr std::size_t most_states = 100'000;
constexpr std::size_t most_edges = 1'000'000;

// Cuts an edge where those of `other` begin and end. A piece that `other` lacks has no_state for its target.
template <class Visit>
void for_each_piece(const Language::Edge& edge, const std::vector<Language::Edge>& other,
                    const Visit& visit) {
  char32_t next = edge.first;
  for (auto overlap = std::ranges::lower_bound(other, edge.first, {}, &Language::Edge::last);
       overlap != other.end() && overlap->first <= edge.last; ++overlap) {
    if (overlap->first > next) visit(next, overlap->first - 1, no_state);
    const char32_t last = std::min(edge.last, overlap->last);
    visit(std::max(next, overlap->first), last, overlap->target);
    next = last + 1;
  }
  if (next <= edge.last) visit(next, edge.last, no_state);
}

}  // namespace

int Language::next(int state, char32_t character) const {
  const std::vector<Edge>& edges = states[state].edges;
  const auto edge = std::ranges::lower_bound(edges, character, {}, &Edge::last);
  return edge != edges.end() && edge->first <= character ? edge->target : no_state;
}

bool Language::has(std::string_view text) const {
  const std::u32string characters = code_points_of(text);
  if (states.empty() || std::ssize(characters) > max_length) return false;
  int state = 0;
  for (const char32_t character : characters) {
    state = next(state, character);
    if (state == no_state) return false;
  }
  return states[state].accepts;
}

Language trimmed(std::vector<Language::State> states) {
  std::vector<std::vector<int>> sources(states.size());
  std::vector<int> queue;
  for (int state = 0; state < std::ssize(states); ++state) {
    for (const Language::Edge& edge : states[state].edges) sources[edge.target].push_back(state);
    states[state].shortest = states[state].accepts ? 0 : unbounded;
    if (states[state].accepts) queue.push_back(state);
  }
  for (std::size_t done = 0; done < queue.size(); ++done) {
    for (const int source : sources[queue[done]]) {
      if (states[source].shortest != unbounded) continue;
      states[source].shortest = states[queue[done]].shortest + 1;
      queue.push_back(source);
    }
  }

  Language language;
  std::vector<int> numbers;
  for (Language::State& state : states) {
    numbers.push_back(state.shortest == unbounded ? no_state : static_cast<int>(language.states.size()));
    if (numbers.back() != no_state) language.states.push_back(std::move(state));
  }
  for (Language::State& state : language.states) {
    for (Language::Edge& edge : state.edges) edge.target = numbers[edge.target];
    std::erase_if(state.edges, [](const Language::Edge& edge) { return edge.target == no_state; });
  }
  return language;
}

void check_size(std::size_t states, std::size_t edges) {
  if (states <= most_states && edges <= most_edges) return;
  throw Unenforceable(fmt::format("its DFA has more than {} states or {} edges", most_states, most_edges));
}

Language runs_of(const CharacterSet& characters, int min_length, int max_length) {
  check_size(min_length, 0);
  Language language = explore(0, [&](int length, const auto& add_edge) {
    for (const Range& range : characters.ranges()) {
      add_edge(range.first, range.last, std::min(length + 1, min_length));
    }
    return length == min_length;
  });
  language.max_length = max_length;
  return language;
}

// A trie. It is no larger than the texts, so it needs no limit.
Language just(const std::vector<std::string>& texts) {
  std::vector<std::string_view> sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted);
  std::vector<Language::State> states(1);
  for (const std::string_view text : sorted) {
    int state = 0;
    for (const char32_t character : code_points_of(text)) {
      if (states[state].edges.empty() || states[state].edges.back().first != character) {
        states[state].edges.push_back({character, character, static_cast<int>(states.size())});
        states.emplace_back();
      }
      state = states[state].edges.back().target;
    }
    states[state].accepts = true;
  }
  return trimmed(std::move(states));
}

Language intersection(const Language& left, const Language& right) {
  if (left.is_empty() || right.is_empty()) return {};
  Language both = explore(std::pair(0, 0), [&](std::pair<int, int> key, const auto& add_edge) {
    const Language::State& one = left.states[key.first];
    const Language::State& other = right.states[key.second];
    for (const Language::Edge& edge : one.edges) {
      for_each_piece(edge, other.edges, [&](char32_t first, char32_t last, int target) {
        if (target != no_state) add_edge(first, last, {edge.target, target});
      });
    }
    return one.accepts && other.accepts;
  });
  both.max_length = std::min(left.max_length, right.max_length);
  return both;
}

Language difference(const Language& kept, const Language& removed) {
  if (kept.is_empty() || removed.is_empty()) return kept;
  const bool counts = removed.max_length < kept.max_length;
  const Language::State outside;
  using Key = std::tuple<int, int, int>;  // A state of each, and the length so far if that matters.
  Language rest = explore(Key(0, 0, 0), [&](Key key, const auto& add_edge) {
    const Language::State& one = kept.states[std::get<0>(key)];
    const Language::State& other = std::get<1>(key) == no_state ? outside : removed.states[std::get<1>(key)];
    const int length = counts ? std::get<2>(key) + 1 : 0;
    for (const Language::Edge& edge : one.edges) {
      for_each_piece(edge, other.edges, [&](char32_t first, char32_t last, int target) {
        const bool has_left = target == no_state || length > removed.max_length;
        add_edge(first, last, has_left ? Key(edge.target, no_state, 0) : Key(edge.target, target, length));
      });
    }
    return one.accepts && !other.accepts;
  });
  rest.max_length = kept.max_length;
  return rest;
}

}  // namespace baton::model::grammar

#include "actors/cli/import/conditions.hpp"

#include <algorithm>

namespace baton::sglang {
namespace {

Outcome negated(Outcome outcome) {
  return {!outcome.is_true, outcome.basis};
}

// A variable that the script does not set was most likely not set at all, unless it is an argument or a key.
Outcome is_not_empty(const Word& word, Inputs inputs) {
  if (!is_unknown(word)) return {!word.empty()};
  const std::string written = as_written(word);
  const bool is_given =
      inputs == Inputs::given || !matches(written, "$[[:alpha:]_]*") || is_secret_name(written);
  return {is_given, Outcome::Basis::guess};
}

Outcome are_equal(const Word& left, const Word& right, Inputs inputs, std::vector<Choice>& choices) {
  if (!has_unknown(left) && !has_unknown(right)) return {left == right || matches_pattern(left, right)};
  if (left == right) return {};
  if (left.empty() || right.empty()) return negated(is_not_empty(left + right, inputs));
  const Choice choice = is_unknown(left) ? Choice{left, right} : Choice{right, left};
  if (!is_unknown(choice.unknown) || has_unknown(choice.value)) return assumed_success;
  choices.push_back(choice);
  return {false, Outcome::Basis::choice};
}

Outcome compare(const Word& left, const Word& sign, const Word& right, Inputs inputs,
                std::vector<Choice>& choices) {
  if (is_one_of(sign, {"=", "==", "-eq"})) return are_equal(left, right, inputs, choices);
  if (is_one_of(sign, {"!=", "-ne"})) return negated(are_equal(left, right, inputs, choices));
  const auto first = whole_number(left);
  const auto second = whole_number(right);
  if (!first || !second || !matches(sign, "-[lg][te]")) return assumed_success;
  return {*first == *second ? sign.ends_with('e') : sign.starts_with(*first < *second ? "-l" : "-g")};
}

Outcome evaluate_one(std::span<const Word> words, Inputs inputs, std::vector<Choice>& choices) {
  bool is_negated = false;
  for (; words.size() > 1 && words[0] == "!"; words = words.subspan(1)) is_negated = !is_negated;
  Outcome outcome = assumed_success;
  if (words.size() < 2) outcome = is_not_empty(words.empty() ? "" : words[0], inputs);
  if (words.size() == 2 && words[0] == "-n") outcome = is_not_empty(words[1], inputs);
  if (words.size() == 2 && words[0] == "-z") outcome = negated(is_not_empty(words[1], inputs));
  if (words.size() == 3) outcome = compare(words[0], words[1], words[2], inputs, choices);
  return is_negated ? negated(outcome) : outcome;
}

// Evaluates tests that are joined by "or", or by "and". Stops at the first test that is known to decide the
// result.
Outcome evaluate_joined(std::span<const Word> words, bool is_or, Inputs inputs,
                        std::vector<Choice>& choices) {
  const auto is_joint = [&](const Word& word) {
    return is_or ? is_one_of(word, {"||", "-o"}) : is_one_of(word, {"&&", "-a"});
  };
  Outcome all{!is_or};
  for (auto start = words.begin();;) {
    const auto end = std::find_if(start, words.end(), is_joint);
    const std::span<const Word> test(start, end);
    const Outcome one =
        is_or ? evaluate_joined(test, false, inputs, choices) : evaluate_one(test, inputs, choices);
    if (one.is_true == is_or && one.basis == Outcome::Basis::known) return one;
    all = {one.is_true == is_or ? is_or : all.is_true, std::max(all.basis, one.basis)};
    if (end == words.end()) return all;
    start = end + 1;
  }
}

}  // namespace

Outcome evaluate_test(std::span<const Word> words, Inputs inputs, std::vector<Choice>& choices) {
  if (std::ranges::count(words, "(") > 0) return assumed_success;
  return evaluate_joined(words, /*is_or=*/true, inputs, choices);
}

}  // namespace baton::sglang

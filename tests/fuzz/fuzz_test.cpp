// The fuzz targets as quick property tests: each gets its seeds, and seeded mutations of them.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <random>

#include "tests/fuzz/target.hpp"

namespace baton::fuzz {
namespace {

constexpr int rounds = 1500;

class Mutator {
 public:
  explicit Mutator(const Target& target) : target_(target) {}

  std::string next() {
    std::string input = one_of(target_.seeds);
    for (std::size_t edits = 1 + below(3); edits > 0; --edits) {
      const std::size_t place = below(input.size() + 1);
      const std::size_t removed = below(2) * below(8);
      input.replace(place, removed, insertion());
    }
    return input;
  }

 private:
  // The standard fixes the engine's numbers, but not a distribution's.
  std::size_t below(std::size_t bound) { return random_() % bound; }
  const std::string& one_of(const std::vector<std::string>& texts) { return texts[below(texts.size())]; }

  std::string insertion() {
    const std::size_t kind = below(4);
    if (kind == 0) return {};
    if (kind == 1) return {static_cast<char>(below(256))};
    if (kind == 2) return one_of(target_.words);
    const std::string& other = one_of(target_.seeds);
    const std::size_t start = below(other.size());
    return other.substr(start, below(40));
  }

  const Target& target_;
  std::mt19937 random_{1};
};

Verdict run(const Target& target, const std::string& input) {
  try {
    return target.check(input);
  } catch (const std::exception& error) {
    throw std::logic_error(fmt::format("{}, for the input {:?}", error.what(), input));
  }
}

void exercise(const Target& target) {
  for (const std::string& seed : target.seeds) {
    CAPTURE(seed);
    CHECK(run(target, seed) == Verdict::accepted);
  }
  for (const std::string& input : target.findings) run(target, input);
  Mutator mutator(target);
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) accepted += run(target, mutator.next()) == Verdict::accepted;
  // Mutations must reach both the refusals and what lies past them.
  CHECK(accepted > rounds / 100);
  CHECK(accepted < rounds - rounds / 100);
}

TEST_CASE("safetensors") {
  exercise(safetensors_target());
}

TEST_CASE("tokenizer") {
  exercise(tokenizer_target());
}

TEST_CASE("template") {
  exercise(template_target());
}

TEST_CASE("tool_calls") {
  exercise(tool_calls_target());
}

TEST_CASE("trace") {
  exercise(trace_target());
}

TEST_CASE("trace_context") {
  exercise(trace_context_target());
}

TEST_CASE("translation") {
  exercise(translation_target());
}

TEST_CASE("workload") {
  exercise(workload_target());
}

}  // namespace
}  // namespace baton::fuzz

#include "actors/cli/verify/verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>

#include "actors/cli/verify/haystack.hpp"
#include "actors/cli/verify/server.hpp"

namespace baton::verify {
namespace {

constexpr int shortest_length = 1024;
constexpr int sample_paragraphs = 4;
// Questions and codes differ by a few tokens each.
constexpr int spare_tokens_per_fact = 4;

struct Outcome {
  int prompt_tokens = 0;
  std::vector<bool> recalled;  // By depth.
  int recalled_by_other = 0;
  int compared_tokens = 0;
  double largest_difference = 0;
  std::vector<std::string> failures;

  int recalled_count() const { return static_cast<int>(std::ranges::count(recalled, true)); }
};

// A token that is not among the other server's likeliest tokens is at most as likely as the last of those.
double difference(const Choice& own, const Choice& other) {
  if (own.token == other.token) return std::abs(own.logprob - other.logprob);
  if (other.likeliest.contains(own.token)) return std::abs(own.logprob - other.likeliest.at(own.token));
  double lowest = other.logprob;
  for (const auto& [token, logprob] : other.likeliest) lowest = std::min(lowest, logprob);
  return std::max(own.logprob - lowest, 0.0);
}

// Compares up to the first token that differs, since after that the two servers have different contexts.
void compare(const Completion& own, const Completion& other, Outcome& outcome) {
  for (std::size_t index = 0; index < std::min(own.choices.size(), other.choices.size()); ++index) {
    const Choice& ours = own.choices[index];
    const Choice& theirs = other.choices[index];
    outcome.compared_tokens += 1;
    outcome.largest_difference =
        std::max({outcome.largest_difference, difference(ours, theirs), difference(theirs, ours)});
    if (ours.token != theirs.token) return;
  }
}

class Verifier {
 public:
  explicit Verifier(const Options& options) : options_(options), server_(options.url, "OPENAI_API_KEY") {
    if (!options.other_url.empty()) other_.emplace(options.other_url, "OTHER_API_KEY");
    bare_tokens_ = tokens_with(0);
    paragraph_tokens_ = (tokens_with(sample_paragraphs) - bare_tokens_) / sample_paragraphs + 1;
  }

  std::vector<int> lengths() const {
    const int limit = context_limit();
    std::vector<int> lengths = options_.lengths;
    if (lengths.empty()) {
      if (limit == 0)
        throw std::runtime_error(options_.url + " does not state its context limit; give --lengths");
      for (std::int64_t length = shortest_length; length < limit; length *= 4)
        lengths.push_back(static_cast<int>(length));
      lengths.push_back(limit);
    }
    for (const int length : lengths) {
      if (limit > 0 && length > limit)
        throw std::runtime_error(fmt::format("{} is past the context limit of {} tokens", length, limit));
      if (length < least_length()) {
        throw std::runtime_error(fmt::format("{} facts need {} tokens, and {} is too few; lower --facts",
                                             options_.facts, least_length(), length));
      }
    }
    return lengths;
  }

  Outcome measure(int length) {
    const int paragraphs = (length - least_length()) / paragraph_tokens_;
    const Haystack haystack = make_haystack(paragraphs, options_.facts, options_.seed + length);
    Outcome outcome;
    for (const Fact& fact : haystack.facts)
      ask(options_.start + haystack.text + fact.question, fact.answer, outcome);
    if (outcome.recalled_count() < options_.min_recall * options_.facts)
      outcome.failures.emplace_back("recall is below --min-recall");
    if (other_ && outcome.compared_tokens == 0) outcome.failures.emplace_back("no logprob could be compared");
    if (outcome.largest_difference > options_.tolerance)
      outcome.failures.emplace_back("a logprob is past --tolerance");
    return outcome;
  }

 private:
  // The lower of the context lengths that the servers state, or 0.
  int context_limit() const {
    const int own = server_.context_length();
    const int other = other_ ? other_->context_length() : 0;
    return own > 0 && other > 0 ? std::min(own, other) : std::max(own, other);
  }

  int least_length() const {
    return bare_tokens_ + spare_tokens_per_fact * options_.facts + Server::answer_tokens;
  }

  int tokens_with(int paragraphs) {
    const Haystack haystack = make_haystack(paragraphs, options_.facts, options_.seed);
    return server_.complete(options_.start + haystack.text + haystack.facts.front().question).prompt_tokens;
  }

  void ask(const std::string& prompt, const std::string& answer, Outcome& outcome) {
    const Completion own = server_.complete(prompt);
    outcome.prompt_tokens = std::max(outcome.prompt_tokens, own.prompt_tokens);
    outcome.recalled.push_back(own.text.find(answer) != std::string::npos);
    if (!other_) return;
    const Completion other = other_->complete(prompt);
    if (other.prompt_tokens != own.prompt_tokens) {
      throw std::runtime_error(
          fmt::format("the servers tokenize differently: one prompt is {} tokens at {} and {} at {}",
                      own.prompt_tokens, options_.url, other.prompt_tokens, options_.other_url));
    }
    if (other.text.find(answer) != std::string::npos) outcome.recalled_by_other += 1;
    compare(own, other, outcome);
  }

  const Options& options_;
  Server server_;
  std::optional<Server> other_;
  int bare_tokens_ = 0;
  int paragraph_tokens_ = 1;
};

void print_line(const Outcome& outcome, const Options& options) {
  std::string marks;
  for (const bool recalled : outcome.recalled) marks += recalled ? '+' : '-';
  std::string line = fmt::format("{:>8} tokens: recalled {} of {} (first to last: {})", outcome.prompt_tokens,
                                 outcome.recalled_count(), options.facts, marks);
  if (!options.other_url.empty()) {
    line += fmt::format("; the other server {}; {} logprobs within {:.3g}", outcome.recalled_by_other,
                        outcome.compared_tokens, outcome.largest_difference);
  }
  if (!outcome.failures.empty()) line += fmt::format("; FAILED: {}", fmt::join(outcome.failures, ", "));
  fmt::print(options.json ? stderr : stdout, "{}\n", line);
  std::fflush(stdout);
}

nlohmann::ordered_json to_json(const Outcome& outcome, const Options& options) {
  nlohmann::ordered_json object{{"prompt_tokens", outcome.prompt_tokens},
                                {"recalled", outcome.recalled},
                                {"failures", outcome.failures}};
  if (options.other_url.empty()) return object;
  object["recalled_by_other"] = outcome.recalled_by_other;
  object["compared_tokens"] = outcome.compared_tokens;
  object["largest_difference"] = outcome.largest_difference;
  return object;
}

// An error may quote a server's bytes.
void print_json(const nlohmann::ordered_json& report) {
  fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void measure_each_length(const Options& options, nlohmann::ordered_json& report) {
  Verifier verifier(options);
  for (const int length : verifier.lengths()) {
    const Outcome outcome = verifier.measure(length);
    print_line(outcome, options);
    report["lengths"].push_back(to_json(outcome, options));
    if (!outcome.failures.empty()) report["ok"] = false;
  }
}

}  // namespace

int run(const Options& options) {
  nlohmann::ordered_json report{{"ok", true}, {"lengths", nlohmann::ordered_json::array()}};
  try {
    measure_each_length(options, report);
  } catch (const std::exception& error) {  // The lengths before it may have taken hours.
    report["ok"] = false;
    report["error"] = error.what();
    if (options.json) print_json(report);
    throw;
  }
  if (options.json) print_json(report);
  return report["ok"] == true ? 0 : 1;
}

}  // namespace baton::verify

#include "model/forward/warm_up.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

namespace baton::model {
namespace {

// The probe's first chunk. It ends just short of 128, where attention's first segment and DeepSeek-V4's
// window end.
constexpr int probe_prefix = 125;
constexpr int compared_logprobs = 32;

// One step of the warm-up: the probe's token, and `others` tokens of other sequences.
struct Trial {
  int others = 0;
  bool others_decode = false;  // Otherwise they are prompts.

  std::string name() const {
    return others_decode ? fmt::format("a decode step of {} token{}", others + 1, others == 0 ? "" : "s")
                         : fmt::format("a step of {} tokens", others + 1);
  }
};

// A graph is captured the second time that it is needed. A GEMM has an algorithm for each power of two of
// tokens.
std::vector<Trial> trials_for(std::span<const int> graph_sizes, int most_tokens) {
  std::vector<Trial> trials{{0, true}};
  for (const int size : graph_sizes) trials.insert(trials.end(), 2, {size - 1, true});
  for (int tokens = 16; tokens < 2 * most_tokens; tokens *= 2)
    trials.push_back({std::min(tokens, most_tokens) - 1});
  return trials;
}

class WarmUp {
 public:
  WarmUp(Runner& runner, const KvCache& cache, RunnerLimits limits, int vocab_size)
      : runner_(runner), layout_(cache.layout()), limits_(limits) {
    // A pool that cannot hold two sequences never has a batch.
    const int sequence_pages = 1 + layout_.state_pages;
    const bool has_others = limits.max_rows > 1 && cache.pages() >= 2 * sequence_pages;
    trials_ = trials_for(runner.graph_sizes(), limits.max_step_tokens);
    if (!has_others) std::erase_if(trials_, [](const Trial& trial) { return trial.others > 0; });

    const int spare_pages = cache.pages() - layout_.state_pages - (has_others ? sequence_pages : 0);
    const int length = std::min({probe_prefix + static_cast<int>(trials_.size()), limits.max_context,
                                 spare_pages * layout_.page_tokens});
    trials_.resize(std::min<std::size_t>(trials_.size(), length));
    prefix_ = length - static_cast<int>(trials_.size());

    std::mt19937 random(1);
    tokens_.resize(std::max(length + 1, limits.max_step_tokens));
    std::ranges::generate(tokens_, [&] { return static_cast<Token>(random() % vocab_size); });

    probe_state_ = take_pages(layout_.state_pages, cache.pages());
    probe_pages_ = take_pages(kernels::divide_up(length, layout_.page_tokens), cache.pages());
    if (!has_others) return;
    other_state_ = take_pages(layout_.state_pages, cache.pages());
    other_pages_ = take_pages(kernels::divide_up(limits.max_step_tokens, layout_.page_tokens), cache.pages());
  }

  std::string run() {
    prefill(prefix_, false);
    std::vector<SampledToken> sampled;
    for (const Trial& trial : trials_) {
      std::vector rows{probe(prefix_ + static_cast<int>(sampled.size()), 1)};
      rows.front().sampling = &sampling_;
      add_others(trial, rows);
      sampled.push_back(trial.others_decode && may_draft(rows) ? run_with_draft(rows)
                                                               : runner_.run(rows).front());
    }
    const std::vector<SampledToken> scored = prefill(prefix_ + static_cast<int>(trials_.size()), true);
    const auto differs =
        std::ranges::mismatch(sampled, scored, {}, &SampledToken::top, &SampledToken::top).in1;
    return differs == sampled.end() ? "" : trials_[differs - sampled.begin()].name();
  }

 private:
  // Once the pool runs out, its last page is given out again. Only the other sequences, and never the probe,
  // can need that.
  std::vector<std::int32_t> take_pages(int count, int pool_pages) {
    std::vector<std::int32_t> pages(count);
    for (std::int32_t& page : pages) page = std::min(taken_pages_++, pool_pages - 1);
    return pages;
  }

  Row probe(int first, int count) const {
    return {.tokens = std::span(tokens_).subspan(first, count),
            .first_position = first,
            .pages = probe_pages_,
            .state = probe_state_};
  }

  bool may_draft(const std::vector<Row>& rows) const {
    const int position = rows.front().first_position + 1;
    return rows.size() > 1 && std::ssize(rows) <= limits_.max_verified_tokens &&
           position % layout_.page_tokens != 0 && position < limits_.max_context;
  }

  // The probe has a wrong draft in the place of the last row.
  SampledToken run_with_draft(std::vector<Row> rows) {
    rows.pop_back();
    const std::array<Token, 2> tokens{rows.front().tokens.front(), 0};
    rows.front().tokens = tokens;
    rows.front().drafts = 1;
    SampledToken sampled = runner_.run(rows).front();
    runner_.keep(std::vector(rows.size(), 1));
    return sampled;
  }

  // The other sequences overwrite each other's pages, which is harmless since nothing reads their results.
  void add_others(const Trial& trial, std::vector<Row>& rows) const {
    const int longest = trial.others_decode ? 1 : limits_.max_context;
    for (int first = 0; first < trial.others && std::ssize(rows) < limits_.max_rows; first += longest) {
      rows.push_back({.tokens = std::span(tokens_).subspan(first, std::min(longest, trial.others - first)),
                      .pages = other_pages_,
                      .sampling = &sampling_,
                      .state = other_state_});
    }
  }

  // Computes the probe's first tokens. With `scores`, returns the logprobs after each token past the prefix.
  std::vector<SampledToken> prefill(int tokens, bool scores) {
    std::vector<SampledToken> scored;
    for (int first = 0; first < tokens; first += limits_.max_step_tokens) {
      const int end = std::min(first + limits_.max_step_tokens, tokens);
      Row row = probe(first, end - first);
      if (const int from = std::max(first, prefix_); scores && from < end) {
        row.scoring = {std::span(tokens_).subspan(from + 1, end - from), from + 1, compared_logprobs};
      }
      std::ranges::move(runner_.run({&row, 1}), std::back_inserter(scored));
    }
    return scored;
  }

  Runner& runner_;
  const CacheLayout& layout_;
  RunnerLimits limits_;
  Sampling sampling_{.temperature = 0, .top_logprobs = compared_logprobs};
  std::vector<Trial> trials_;
  int prefix_ = 0;
  std::vector<Token> tokens_;
  int taken_pages_ = 0;
  std::vector<std::int32_t> probe_state_;
  std::vector<std::int32_t> probe_pages_;
  std::vector<std::int32_t> other_state_;
  std::vector<std::int32_t> other_pages_;
};

}  // namespace

std::string warm_up(Runner& runner, const KvCache& cache, RunnerLimits limits, int vocab_size) {
  return WarmUp(runner, cache, limits, vocab_size).run();
}

}  // namespace baton::model

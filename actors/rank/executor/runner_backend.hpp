// The model worker's back end on a real rank: a model::Runner, on a CPU or a GPU.
#pragma once

#include <chrono>
#include <utility>

#include "actors/rank/executor/model_backend.hpp"
#include "actors/rank/executor/timed_collective.hpp"
#include "model/forward/runner.hpp"
#include "model/text/grammar/grammar_library.hpp"

namespace baton::actors {

class RunnerBackend final : public ModelBackend {
 public:
  // `collective` is null when the group has one rank.
  RunnerBackend(model::Runner& runner, TimedCollective* collective, model::GrammarLibrary& grammars,
                int vocab_size, model::CacheLayout layout, model::ModelDrafter* drafter = nullptr)
      : runner_(runner),
        collective_(collective),
        grammars_(grammars),
        vocab_size_(vocab_size),
        layout_(std::move(layout)),
        drafter_(drafter) {}

  void connect(const Members& members) override {
    if (collective_ == nullptr || std::exchange(is_connected_, true)) return;
    std::vector<std::string> addresses;
    for (const msg::Member& member : members) addresses.push_back(member.collective_address());
    collective_->connect(addresses);
  }

  int vocab_size() const override { return vocab_size_; }
  const model::CacheLayout& layout() const override { return layout_; }
  std::unique_ptr<model::TokenFilter> follow_grammar(const std::string& compiled,
                                                     const std::vector<model::Token>& end_tokens) override {
    return grammars_.follow(compiled, end_tokens);
  }

  bool can_queue_step() const override { return runner_.can_queue_step(); }
  void start(std::span<const model::Row> rows) override { runner_.start(rows); }
  std::optional<std::vector<model::SampledToken>> try_finish() override { return runner_.try_finish(); }
  std::span<const int> overflowed_rows() const override { return runner_.overflowed_rows(); }
  void keep(std::span<const int> kept) override { runner_.keep(kept); }
  model::ModelDrafter* model_drafter() override { return drafter_; }

  Time now() const override {
    return std::chrono::duration_cast<Time>(std::chrono::steady_clock::now().time_since_epoch());
  }
  Duration take_waiting_time() override {
    if (collective_ == nullptr) return {};
    return std::chrono::duration_cast<Duration>(collective_->take_waiting_time());
  }

 private:
  model::Runner& runner_;
  TimedCollective* collective_;
  model::GrammarLibrary& grammars_;
  int vocab_size_;
  model::CacheLayout layout_;
  model::ModelDrafter* drafter_;
  bool is_connected_ = false;
};

}  // namespace baton::actors

// Carries out a rank's orders on the model. It keeps each sequence's tokens, which plans only point into.
// All its calls come from one thread, which RunStep blocks until the device has the step in its queue.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "actors/hicache/page_hasher.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/protocol/payload.hpp"
#include "actors/rank/executor/timed_collective.hpp"
#include "model/forward/runner.hpp"
#include "model/text/grammar/grammar_library.hpp"

namespace baton::actors {

class ModelWorker {
 public:
  // A GPU has its next step queued meanwhile, so this delays tokens and not steps.
  static constexpr std::chrono::microseconds poll_interval{100};

  // `collective` is null when the group has one rank.
  ModelWorker(Outbox& outbox, model::Runner& runner, TimedCollective* collective, int page_tokens,
              model::GrammarLibrary& grammars, int vocab_size);

  // Only the first call connects. On a GPU, the warm-up makes it.
  void connect(const google::protobuf::RepeatedPtrField<msg::Member>& members);

  void on(const msg::JoinGroup& join) { connect(join.members()); }
  void on(const msg::OpenSequence& open);
  void on(const msg::StartDecode& start);
  void on(const msg::RunStep& step);
  void on(const msg::CloseSequence& close);

  // While there are any, call report_finished_steps() every `poll_interval`.
  bool has_running_steps() const { return !running_.empty(); }
  void report_finished_steps();

 private:
  using Clock = std::chrono::steady_clock;

  struct ModelSequence {
    std::vector<model::Token> tokens;
    std::vector<std::int32_t> pages;
    std::vector<std::int32_t> state;
    Options options;
    std::uint64_t seed = 0;
    KeyChain keys;
    model::LogitsProcessor logits_processor;
    std::vector<model::SampledToken> scores;  // Of the prompt, until its first token is drawn.
  };

  // A token that a running step will draw. It shares its sequence, which may be closed first.
  struct PendingSample {
    msg::Attempt attempt;
    std::shared_ptr<ModelSequence> sequence;
    std::size_t position = 0;
    bool is_dead_end = false;
  };

  // Tokens of a prompt that a running step will score.
  struct Scores {
    std::shared_ptr<ModelSequence> sequence;
    std::size_t count = 0;
  };

  struct Step {
    msg::StepDone done;  // So far, only its size.
    std::vector<PendingSample> samples;
    std::vector<Scores> scores;
    std::vector<msg::Attempt> rows;
  };

  bool can_start(const msg::RunStep& step) const;
  model::Row row_for(const msg::Row& planned);
  static model::Scoring scoring_for(const ModelSequence& sequence, const msg::Row& planned);
  msg::Token finish_sample(const PendingSample& pending, const model::SampledToken& sampled);

  Outbox& outbox_;
  model::Runner& runner_;
  TimedCollective* collective_;
  bool is_connected_ = false;
  int page_tokens_;
  model::GrammarLibrary& grammars_;
  int vocab_size_;
  std::map<msg::Attempt, std::shared_ptr<ModelSequence>> sequences_;
  std::deque<Step> running_;
  Clock::time_point oldest_began_;
};

}  // namespace baton::actors

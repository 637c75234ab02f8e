// The model worker: carries out the leader's orders on the model. Orders name only positions, so it keeps
// each sequence's tokens, page table and sampling options, and turns each RunStep into the model's rows.
// Where the leader allows drafts, it adds them, and reports the tokens that stand.
//
// It never blocks and has no thread. A rank's device edge calls it from one thread, and so does the
// simulator.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "actors/hicache/page_hasher.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/protocol/payload.hpp"
#include "actors/rank/executor/model_backend.hpp"
#include "model/speculation/verification.hpp"

namespace baton::actors {

class ModelWorker {
 public:
  ModelWorker(Outbox& outbox, ModelBackend& backend)
      : outbox_(outbox), backend_(backend), drafters_(backend.model_drafter()) {}

  void on(const msg::JoinGroup& join) { backend_.connect(join.members()); }
  void on(const msg::OpenSequence& open);
  void on(const msg::StartDecode& start);
  void on(const msg::CloseSequence& close);

  // A step has to wait while the device's queue is full. It also waits if a penalty, a grammar or a drafter
  // needs the token that a running step has yet to sample.
  bool can_start(const msg::RunStep& step) const;
  // Only once can_start(step) holds.
  void on(const msg::RunStep& step);

  // Sends the executor a StepDone for each step that has finished. Call it often while any step runs.
  void report_finished_steps();
  bool has_running_steps() const { return !running_.empty(); }

 private:
  // One attempt, as the model sees it.
  struct ModelSequence : model::Sequence {
    Options options;  // Without what the model::Sequence has taken.
    KeyChain keys;
    std::vector<model::SampledToken> scores;  // The prompt's logprobs, kept until its first token is sampled.
    std::uint64_t sampled_in = 0;             // The step that `last_sample` is of, counting from 1.
  };

  // A row that a running step samples for. It shares ownership of its sequence, which may be closed first.
  struct PendingRow {
    int row = 0;
    std::shared_ptr<ModelSequence> sequence;
    std::size_t position = 0;  // Of the first token that is sampled.
    int drafts = 0;
    bool is_dead_end = false;  // At the last token that is sampled.
  };

  // Tokens of a prompt whose logprobs a running step will compute.
  struct Scores {
    std::shared_ptr<ModelSequence> sequence;
    std::size_t count = 0;
  };

  struct Step {
    msg::StepDone done;  // While the step runs, it holds only the counts of tokens.
    std::vector<PendingRow> samples;
    std::vector<Scores> scores;
    std::vector<msg::Attempt> rows;
    std::optional<model::DraftStep> drafting;  // If the leader has priced drafts.
    // Ranks finish a step at different times. So that all have the same drafts, what comes after a step in
    // the leader's orders reaches the drafters after that step.
    std::vector<std::function<void()>> afterwards;
  };

  void after_running_steps(std::function<void()> action);
  void add_drafts(const msg::RunStep& planned, Step& step);
  static model::Row row_for(const ModelSequence& sequence, const msg::Row& planned);
  static model::Scoring scoring_for(const ModelSequence& sequence, const msg::Row& planned);
  void finish(Step& step, std::span<const model::SampledToken> results);
  int accept(Step& step, const PendingRow& pending, std::span<const model::SampledToken> sampled);
  static msg::Token finish_sample(ModelSequence& sequence, std::size_t position,
                                  const model::SampledToken& sampled);

  Outbox& outbox_;
  ModelBackend& backend_;
  std::map<msg::Attempt, std::shared_ptr<ModelSequence>> sequences_;
  model::Drafters drafters_;
  std::deque<Step> running_;
  std::uint64_t steps_finished_ = 0;
  Time oldest_began_{};  // When the device began the first of the running steps.
};

}  // namespace baton::actors

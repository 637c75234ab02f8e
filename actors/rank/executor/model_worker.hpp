// The model worker: carries out the leader's orders on the model. Orders name only positions, so it keeps
// each sequence's tokens, page table and sampling options, and turns each RunStep into the model's rows.
//
// It never blocks and has no thread. A rank's device edge calls it from one thread, and so does the
// simulator.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "actors/hicache/page_hasher.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/protocol/payload.hpp"
#include "actors/rank/executor/model_backend.hpp"

namespace baton::actors {

class ModelWorker {
 public:
  ModelWorker(Outbox& outbox, ModelBackend& backend) : outbox_(outbox), backend_(backend) {}

  void on(const msg::JoinGroup& join) { backend_.connect(join.members()); }
  void on(const msg::OpenSequence& open);
  void on(const msg::StartDecode& start);
  void on(const msg::CloseSequence& close);

  // A step has to wait while the device's queue is full. It also waits if a penalty or a grammar needs the
  // token that a running step has yet to sample.
  bool can_start(const msg::RunStep& step) const;
  // Only once can_start(step) holds.
  void on(const msg::RunStep& step);

  // Sends the executor a StepDone for each step that has finished. Call it often while any step runs.
  void report_finished_steps();
  bool has_running_steps() const { return !running_.empty(); }

 private:
  // One attempt, as the model sees it.
  struct ModelSequence {
    std::vector<model::Token> tokens;  // The last is a model::pending_token while its step runs.
    std::vector<std::int32_t> pages;
    std::vector<std::int32_t> state;
    Options options;
    std::uint64_t seed = 0;
    KeyChain keys;
    model::LogitsProcessor logits_processor;
    std::vector<model::SampledToken> scores;  // The prompt's logprobs, kept until its first token is sampled.
  };

  // A token that a running step will sample. It shares ownership of its sequence, which may be closed first.
  struct PendingSample {
    msg::Attempt attempt;
    std::shared_ptr<ModelSequence> sequence;
    std::size_t position = 0;
    bool is_dead_end = false;
  };

  // Tokens of a prompt whose logprobs a running step will compute.
  struct Scores {
    std::shared_ptr<ModelSequence> sequence;
    std::size_t count = 0;
  };

  struct Step {
    msg::StepDone done;  // While the step runs, it holds only the counts of tokens.
    std::vector<PendingSample> samples;
    std::vector<Scores> scores;
    std::vector<msg::Attempt> rows;
  };

  model::Row row_for(const msg::Row& planned);
  static model::Scoring scoring_for(const ModelSequence& sequence, const msg::Row& planned);
  static msg::Token finish_sample(const PendingSample& pending, const model::SampledToken& sampled);

  Outbox& outbox_;
  ModelBackend& backend_;
  std::map<msg::Attempt, std::shared_ptr<ModelSequence>> sequences_;
  std::deque<Step> running_;
  Time oldest_began_{};  // When the device began the first of the running steps.
};

}  // namespace baton::actors

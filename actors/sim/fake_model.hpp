// The model worker's back end in the simulator. It runs the toy model on virtual time, one step at a time,
// and checks every page that a step touches. A step ends only when every rank of the group has done its part.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/executor/model_backend.hpp"
#include "actors/sim/hardware.hpp"
#include "actors/sim/pool.hpp"
#include "actors/sim/thread.hpp"
#include "actors/sim/toy_drafter.hpp"

namespace baton::sim {

class FakeModel final : public ModelBackend {
 public:
  // Steps occupy `thread`. `on_finish` is called when try_finish() has a result.
  FakeModel(Hardware& hardware, Process& process, Pool& pool, model::Shard shard, Thread& thread,
            Action on_finish);

  // A model's rows do not say whose they are, so the checks learn that from the leader's orders. The results
  // of a step come from its rows alone.
  void note_open(const msg::OpenSequence& open);
  void note_close(const msg::Attempt& attempt) { requests_.erase(attempt); }
  void note_next_step(std::shared_ptr<const msg::RunStep> order) { order_ = std::move(order); }

  void connect(const Members& members) override;
  int vocab_size() const override { return ToyModel::vocabulary; }
  const model::CacheLayout& layout() const override { return layout_; }
  // Every grammar allows every token.
  std::unique_ptr<model::TokenFilter> follow_grammar(const std::string&,
                                                     const std::vector<model::Token>&) override {
    return nullptr;
  }
  bool can_queue_step() const override { return rows_.empty(); }
  void start(std::span<const model::Row> rows) override;
  std::optional<std::vector<model::SampledToken>> try_finish() override {
    return std::exchange(finished_, {});
  }
  std::span<const int> overflowed_rows() const override { return overflowed_rows_; }
  void keep(std::span<const int> kept) override;
  model::ModelDrafter* model_drafter() override { return &drafter_; }
  Time now() const override { return clock_.now(); }
  Duration take_waiting_time() override { return {}; }

  std::uint64_t progress() const { return steps_done_; }
  bool waits_for_gpu() const { return waits_for_gpu_; }

  // Faults for the next step. A slow step keeps a core busy, and a stuck step never ends.
  void slow_down(Duration by) { slowed_by_ = by; }
  void set_stuck(bool stuck) { will_stick_ = stuck; }
  // The first row of the next step gets NaNs on this rank. They are reported in that step alone.
  void set_overflowing(bool overflows) { will_overflow_ = overflows; }

 private:
  using Sums =
      std::vector<std::uint64_t>;  // One for each token that is sampled, and then one for an overflow.

  // What the checks need to know of an attempt.
  struct Request {
    model::Token first_token = 0;  // It may be poison.
    bool may_read_other_numerics = false;
    bool has_overflowed = false;
  };

  // The row's other spans point into the step's order and the model worker's sequences, which outlive the
  // step.
  struct AttemptRow : model::Row {
    std::vector<model::Token> own_tokens;  // The worker may move its own when it appends the sampled one.
    msg::Attempt attempt;
    bool is_prompt = false;

    int end_position() const { return first_position + static_cast<int>(own_tokens.size()); }
  };

  struct AllReduce {
    int shares = 0;
    Sums sums;
  };

  void compute();
  bool is_poison(const AttemptRow& row) const;
  void copy_state(const AttemptRow& row, std::span<const std::int32_t> checkpoint, bool saves);
  void write_kv(const AttemptRow& row);
  void advance_state(const AttemptRow& row, int tokens);
  Cell state_at(const AttemptRow& row, int position, int state_page, int head);
  void overflow(const AttemptRow& row);
  bool has_other_numerics(const msg::Process& rank) const;
  std::uint64_t read_kv(const AttemptRow& row, int end);
  void mark_next_tokens(const AttemptRow& row, std::span<const model::SampledToken> sampled);
  void check_next_tokens(const AttemptRow& row);
  void add_share(std::uint64_t step, const Sums& share);
  void finish_step(const Sums& sums);

  Hardware& hardware_;
  Clock& clock_;
  Process& process_;
  Pool& pool_;
  model::Shard shard_;
  model::CacheLayout layout_;
  ToyDrafter drafter_;
  Thread& thread_;
  Action on_finish_;
  std::vector<FakeModel*> group_;
  std::map<msg::Attempt, Request> requests_;
  std::shared_ptr<const msg::RunStep> order_;
  std::vector<AttemptRow> rows_;  // Of the running step. A step with drafts runs until keep().
  std::optional<std::vector<model::SampledToken>> finished_;
  std::vector<int> overflowed_rows_;
  std::uint64_t steps_done_ = 0;
  std::map<std::uint64_t, AllReduce> all_reduces_;  // By step, since another rank can be one step ahead.
  Duration slowed_by_{};
  bool will_stick_ = false;
  bool waits_for_gpu_ = false;
  bool will_overflow_ = false;
};

}  // namespace baton::sim

// The simulated thread that runs a rank's steps. A step ends only when every rank has brought its share.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/sim/hardware.hpp"
#include "actors/sim/pool.hpp"
#include "actors/sim/thread.hpp"

namespace baton::sim {

class ModelWorker {
 public:
  ModelWorker(Hardware& hardware, Process& process, Outbox& outbox, Pool& pool, model::Shard shard);

  void on(const msg::WarmUp& order);
  void on(const msg::JoinGroup& join);
  void on(const msg::OpenSequence& open);
  void on(const msg::StartDecode& start);
  void on(const msg::RunStep& step);
  void on(const msg::CloseSequence& close);

  std::uint64_t progress() const { return steps_done_; }
  bool waits_for_gpu() const { return waits_for_gpu_; }

  // Both concern the next step. A slow one keeps a core busy, and a stuck one never ends.
  void slow_down(Duration by) { slowed_by_ = by; }
  void set_stuck(bool stuck) { will_stick_ = stuck; }
  // The first row of the next step gets NaNs on this rank. They are reported in that step alone.
  void set_overflowing(bool overflows) { will_overflow_ = overflows; }

 private:
  using Pages = google::protobuf::RepeatedField<std::int32_t>;
  using Sums = std::vector<std::uint64_t>;  // One for each row that draws, and then one for an overflow.

  struct ModelSequence {
    std::vector<model::Token> tokens;
    std::vector<int> pages;
    std::vector<int> state;
    std::uint64_t seed = 0;
    bool stops_at_end = false;
    KeyChain keys;
    bool may_read_other_numerics = false;
    bool has_overflowed = false;
  };

  struct Collective {
    int shares = 0;
    Sums sums;
  };

  void take_pages(const msg::Attempt& attempt, const Pages& pages, int writes_from);
  static std::string add_token(ModelSequence& sequence, model::Token token);
  void begin_step(const msg::RunStep& step);
  void compute();
  bool is_poison(const msg::Row& row) const;
  void copy_state(const msg::Row& row, const Pages& checkpoint, bool saves);
  void advance_state(const msg::Row& row);
  void write_kv(const msg::Row& row);
  void overflow(const msg::Row& row);
  bool has_other_numerics(const msg::Process& rank) const;
  std::uint64_t read_kv(const msg::Row& row);
  void add_share(std::uint64_t step, const Sums& share);
  void finish_step(const Sums& sums);

  Hardware& hardware_;
  Clock& clock_;
  Process& process_;
  Outbox& outbox_;
  Pool& pool_;
  model::Shard shard_;
  Thread thread_;
  std::vector<ModelWorker*> group_;
  std::map<msg::Attempt, ModelSequence> sequences_;
  std::map<msg::Attempt, int> pages_told_;
  std::deque<std::uint64_t> checkpoint_uses_;  // Of the queued steps' snapshot pages, in order.
  msg::RunStep step_;
  Time step_began_{};
  std::uint64_t steps_done_ = 0;
  std::map<std::uint64_t, Collective> collectives_;  // By step: a peer can be one ahead.
  Duration slowed_by_{};
  bool will_stick_ = false;
  bool waits_for_gpu_ = false;
  bool will_overflow_ = false;
};

}  // namespace baton::sim

// When a group's pages move between its devices and the host: a new sequence fetches what the devices lack,
// and pages are saved as they fill up (write-through) or as they are evicted (write-back).
#pragma once

#include "actors/rank/hicache_link.hpp"
#include "actors/rank/scheduler.hpp"
#include "config/config.hpp"

namespace baton::actors {

class Tiers {
 public:
  Tiers(Scheduler& scheduler, const msg::GroupShape& shape, const config::HiCache& settings);

  HicacheLink& link() { return link_; }
  const HicacheLink& link() const { return link_; }

  // For a sequence that the ranks have not been told of. True once they may be.
  bool prepare(Context& context, const msg::Attempt& attempt, ScheduledSequence& sequence);

  // Caches the sequence's full pages up to that position, which every rank has after `steps_done`.
  void publish(Context& context, ScheduledSequence& sequence, int position, std::uint64_t steps_done);

  // The same for all that a finished row leaves, its snapshots too.
  void publish(Context& context, ScheduledSequence& sequence, const msg::Row& row, std::uint64_t steps_done);

  // For a sequence that is about to close. A preempted one is saved whole, whatever the policy.
  void save_last(Context& context, ScheduledSequence& sequence, bool is_preempted, std::uint64_t steps_done);

  // The devices' part of it. The manager hears from the router.
  void flush(const msg::FlushCache& flush);

  // Both come before any step is planned.
  void save_evicted(Context& context, std::uint64_t steps_done);
  void finish_fetches();

 private:
  void save(Context& context, ScheduledSequence& sequence, int pages, std::uint64_t steps_done);
  void save_snapshot(Context& context, const ScheduledSequence& sequence, int position,
                     std::uint64_t steps_done);

  Scheduler& scheduler_;
  int page_tokens_;
  int state_pages_;
  bool writes_back_;
  HicacheLink link_;
};

}  // namespace baton::actors

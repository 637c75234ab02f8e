// Decides when a group's pages move between the device tier and the host tier. A new sequence fetches the
// pages that the devices lack. Pages are saved as they fill up (write-through) or as they are evicted
// (write-back).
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

  // For a sequence that the ranks have not been told of: starts its fetch from the host tier, if it needs
  // one. True once the ranks may be told.
  bool prepare(Context& context, const msg::Attempt& attempt, ScheduledSequence& sequence);

  // Caches the sequence's full pages up to `position`. A rank has those pages once it has finished
  // `steps_done` steps.
  void publish(Context& context, ScheduledSequence& sequence, int position, std::uint64_t steps_done);

  // Caches all that a finished row has produced: its full pages and its state checkpoint.
  void publish(Context& context, ScheduledSequence& sequence, const msg::Row& row, std::uint64_t steps_done);

  // Saves the pages of a sequence that is about to close. A preempted sequence is saved whole, whatever the
  // write policy.
  void save_last(Context& context, ScheduledSequence& sequence, bool is_preempted, std::uint64_t steps_done);

  // Flushes the device tier only. The router tells the manager to flush the other tiers.
  void flush(const msg::FlushCache& flush);

  // Call both of these before any step is planned.
  void save_evicted(Context& context, std::uint64_t steps_done);
  void finish_fetches();

 private:
  void save(Context& context, ScheduledSequence& sequence, int pages, std::uint64_t steps_done);
  void save_checkpoint(Context& context, const ScheduledSequence& sequence, int position,
                       std::uint64_t steps_done);

  Scheduler& scheduler_;
  int page_tokens_;
  int state_pages_;
  bool writes_back_;
  HicacheLink link_;
};

}  // namespace baton::actors

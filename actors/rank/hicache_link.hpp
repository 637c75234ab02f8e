// A leader's client of the HiCache manager. It asks the manager for slots, has the ranks copy pages into or
// out of the slots, and returns the slots. A manager that is slow or dead costs cache hits, but holds nothing
// up for long.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/page_pool.hpp"
#include "actors/runtime/context.hpp"

namespace baton::actors {

class HicacheLink {
 public:
  // A fetch that has ended. `pages` is 0 if it found nothing or was given up.
  struct Fetched {
    msg::Attempt attempt;
    int pages = 0;
    int from_storage = 0;
  };

  HicacheLink(PagePool& pool, int ranks, Duration patience)
      : pool_(pool), ranks_(ranks), patience_(patience) {}

  void connect(Context& context, const msg::Process& manager);
  void disconnect(Context& context);
  bool is_connected_to(const msg::Process& process) const { return state_.manager() == process; }
  bool is_usable() const { return state_.joined() && !state_.silent(); }

  // Counts the times that saves may have been lost.
  int gaps() const { return state_.gaps(); }

  std::uint64_t last_ticket() const { return state_.tickets(); }
  // Whether every transfer up to this ticket has been answered by the manager, or given up.
  bool is_answered_up_to(std::uint64_t ticket) const;

  // fetch() and save() need is_usable(). The pages to save are complete once a rank has finished
  // `after_steps` steps.
  void fetch(Context& context, const msg::Attempt& attempt, msg::PageKeys keys,
             std::span<const PageId> pages);
  void save(Context& context, msg::SavePages ask, std::span<const PageId> pages, bool are_state,
            std::uint64_t after_steps);

  // For a flush that this node missed. The manager may have had it already, before this group's last saves.
  // Or it may not have had it yet, and this group's first fetch must not overtake it.
  void repeat_missed(Context& context, const msg::FlushCache& flush) const {
    if (state_.has_manager() && (last_ticket() > 0 || flush.is_manager_behind()))
      context.send(manager(), flush);
  }

  // Returns the order for the ranks, if there is anything to copy.
  std::optional<msg::CopyPages> on(Context& context, const msg::Slots& slots);
  void on(Context& context, const msg::PagesCopied& copied);
  void on(Context& context, const msg::Alarm& alarm);

  std::vector<Fetched> take_fetched() { return std::exchange(fetched_, {}); }
  int transfers() const { return state_.transfers_size(); }

  const msg::HostLinkState& snapshot() const { return state_; }
  void restore(const msg::HostLinkState& state);

 private:
  using Transfer = msg::HostLinkState::Transfer;

  Transfer& begin(Context& context, std::span<const PageId> pages);
  Transfer* find(std::uint64_t ticket);
  void keep_those_with_slots(msg::CopyPages& copy, const msg::Slots& slots);
  void end(const Transfer& transfer, bool copied);
  void give_up_unanswered();
  void settle(Context& context);
  Ref<ManagerInbox> manager() const { return hicache(state_.manager()); }

  PagePool& pool_;
  int ranks_;
  Duration patience_;
  msg::HostLinkState state_;
  std::vector<Fetched> fetched_;  // Empty between messages.
};

}  // namespace baton::actors

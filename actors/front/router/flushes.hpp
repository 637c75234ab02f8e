// The router's bookkeeping of prefix cache flushes. Each flush goes first to the leaders, which could
// otherwise still save pages, and then to the HiCache managers. The flush is answered once both have
// finished.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "messages/cache_state.pb.h"

namespace baton::actors {

class Flushes {
 public:
  // `groups` and `managers` are the router's own maps: the groups that are up, by name, and the managers, by
  // node. `workers` are the other nodes that have storage in the config.
  Flushes(const std::map<std::string, msg::Group>& groups,
          const std::map<std::string, msg::Process>& managers, bool has_storage,
          const std::vector<std::string>& workers);

  void begin(Context& context, const msg::FlushCache& asked);
  void on(Context& context, const msg::CacheFlushed& flushed);
  // Call this at next_alarm(), and after the loss of a group or a manager.
  void advance(Context& context);
  std::optional<Time> next_alarm() const;

  // A leader or a manager may have missed a flush while this coordinator could not reach it. These two repeat
  // the flush.
  void catch_up_leader(Context& context, const msg::Process& rank_0) const;
  void catch_up_manager(Context& context, const msg::Process& manager);
  void note_lost_manager(const msg::Process& manager);

  const msg::FlushesState& snapshot() const { return state_; }
  void restore(const msg::FlushesState& state) { state_ = state; }

 private:
  using Flush = msg::FlushesState::Flush;

  Flush& add(const Context& context, const msg::FlushCache& asked);
  // True once the flush is over.
  bool advance(Context& context, Flush& flush) const;
  bool is_up(const msg::Process& process) const;

  const std::map<std::string, msg::Group>& groups_;
  const std::map<std::string, msg::Process>& managers_;
  bool has_storage_;
  msg::FlushesState state_;
};

}  // namespace baton::actors

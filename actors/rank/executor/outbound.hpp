// The pieces of KV that a rank has to send, metered by its staging buffers.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "messages/ids.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Outbound {
 public:
  void add(msg::SendKv piece);

  // A piece that may have a buffer now. Attempts take turns, so a long hand-off cannot hold up a short one.
  // One group never gets more than half of the buffers, so a frozen group cannot hold up the others.
  std::optional<msg::SendKv> start_next();

  // Frees the transfer's buffer, and says whose it was.
  msg::Attempt finish(std::uint64_t transfer);

  // Drops the pieces that have not started.
  void drop(const msg::Attempt& attempt);
  // The same for every piece to these ranks, now or later.
  void forget(const msg::Group& dead);

  int sending() const { return static_cast<int>(sending_.size()); }

  msg::OutboundState snapshot() const;
  void restore(const msg::OutboundState& state);

 private:
  using Pieces = std::deque<msg::SendKv>;  // Of one attempt, so to one group. Never empty.

  void enqueue(msg::SendKv piece);
  void note_dead(const msg::Process& rank);
  bool is_dead(const msg::Process& rank) const;

  std::list<Pieces> waiting_;  // In the order of their turns.
  std::map<std::uint64_t, msg::SendKv> sending_;
  // By name and boot: the last incarnation of each rank that is known to be.
  std::map<std::pair<std::string, std::uint64_t>, msg::Process> dead_;
  std::uint64_t transfers_ = 0;
};

}  // namespace baton::actors

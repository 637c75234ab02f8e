// The queue of KV pieces that a rank has to send. A piece starts only when a staging buffer is free.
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

  // The next piece that may take a buffer now, if any. Attempts take turns, so a long hand-off cannot hold up
  // a short hand-off. One target group never gets more than half of the buffers, so a frozen group cannot
  // hold up the other groups.
  std::optional<msg::SendKv> start_next();

  // Frees the transfer's buffer, and returns the transfer's attempt.
  msg::Attempt finish(std::uint64_t transfer);

  // Drops the attempt's pieces that have not started.
  void drop(const msg::Attempt& attempt);
  // Drops every piece for these ranks that has not started, and any such piece that is added later.
  void forget(const msg::Group& dead);
  // Counts no rank as dead any more. Returns the target address of each transfer that is under way.
  std::vector<std::string> start_afresh();

  int sending() const { return static_cast<int>(sending_.size()); }

  msg::OutboundState snapshot() const;
  void restore(const msg::OutboundState& state);

 private:
  // The pieces of one attempt, which all go to one group. Never empty.
  using Pieces = std::deque<msg::SendKv>;

  void enqueue(msg::SendKv piece);
  void note_dead(const msg::Process& rank);
  bool is_dead(const msg::Process& rank) const;

  std::list<Pieces> waiting_;  // In the order of their turns.
  std::map<std::uint64_t, msg::SendKv> sending_;
  // By name and boot: the latest incarnation of each rank that is known to be dead.
  std::map<std::pair<std::string, std::uint64_t>, msg::Process> dead_;
  std::uint64_t transfers_ = 0;
};

}  // namespace baton::actors

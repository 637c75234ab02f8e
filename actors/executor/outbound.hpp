// The pieces of KV that a rank has to send, metered by its staging buffers.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>

#include "messages/ids.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Outbound {
 public:
  void add(msg::SendKv piece);

  // The oldest piece that may have a buffer now. One group never gets more than half of them, so a frozen
  // group cannot hold up the hand-offs to the others.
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
  bool is_dead(const msg::Process& rank) const;

  std::list<msg::SendKv> waiting_;
  std::map<std::uint64_t, msg::SendKv> sending_;
  std::map<std::string, msg::Process> dead_;  // The last incarnation of each rank that is known to be.
  std::uint64_t transfers_ = 0;
};

}  // namespace baton::actors

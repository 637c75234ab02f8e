// A leader's outlets: its ways to the gateways. Tokens go straight to the gateway of their request, so the
// coordinator's work does not grow with them.
//
// Each gateway has its own credit (see msg::Credit), so a saturated or frozen gateway holds back only its own
// streams. Once the link to a gateway is lost, new streams go through the router until a new link has
// answered.
#pragma once

#include <map>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/kept_tokens.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Outlets {
 public:
  explicit Outlets(std::string group) : group_(std::move(group)) {}

  void set_window(std::int64_t window) { window_ = window; }

  // A stream lasts from the opening of its sequence until the sequence begins to close.
  void open(Context& context, const msg::Attempt& attempt, msg::Recipient recipient);
  void close(const msg::Attempt& attempt, Time now);
  // Gives the token its position, and queues it. True if its room has asked for it too.
  bool add(msg::Token& token);
  // Sends what is queued. Call it before the turn ends. `coordinator` is null while there is none.
  void send(Context& context, const msg::Process* coordinator);

  void on(const Context& context, const msg::Credit& credit);
  // Returns the attempts whose tokens went to that gateway.
  std::vector<msg::Attempt> lose(const msg::Process& gateway);
  bool is_any_without_credit() const;
  bool has_credit(const msg::Attempt& attempt) const;

  // The answer so far of a resumable stream that runs here or has lately left. Empty if there is none.
  msg::Content kept(const std::string& key, Time now);

  msg::OutletsState snapshot() const;
  void restore(const msg::OutletsState& state);

 private:
  using Stream = msg::OutletsState::Stream;
  using Key = std::pair<std::uint64_t, std::uint32_t>;  // A gateway's boot and counter.

  struct Outlet {
    msg::OutletsState::Outlet state;
    // Both are empty between turns.
    msg::Tokens direct;
    msg::Tokens relayed;
  };

  static Key key_of(const msg::Process& gateway) { return {gateway.boot(), gateway.counter()}; }
  bool has_credit(const Outlet& outlet) const;
  Outlet& outlet_for(const msg::Process& gateway);
  msg::Tokens take(Outlet& outlet, msg::Tokens& queued) const;

  std::string group_;
  std::int64_t window_ = 0;
  std::map<Key, Outlet> outlets_;
  std::map<msg::Attempt, Stream> streams_;
  KeptTokens kept_;
};

}  // namespace baton::actors

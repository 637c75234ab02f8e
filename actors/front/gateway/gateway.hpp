// The gateway's core tracks which streams are open and whether new requests are accepted. Its edge handles
// the sockets and the text: see http_edge.hpp, http/ and api/.
#pragma once

#include <string>

#include "actors/front/gateway/meter.hpp"
#include "actors/front/gateway/refusal_log.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Gateway {
 public:
  using Inbox = GatewayInbox;

  // The lines of `banner` are logged once the cluster first serves.
  Gateway(std::string banner, Duration drain_timeout, int page_tokens);

  void on(Context& context, const msg::Submit& submit);
  void on(Context& context, const msg::Cancel& cancel);
  void on(Context& context, const msg::Token& token);
  void on(Context& context, const msg::Ended& ended);
  void on(Context& context, const msg::Gate& gate);
  void on(Context& context, const msg::Drain& drain);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::Probe& probe);
  void on(Context& context, const msg::FlushCache& flush);
  void on(Context& context, const msg::CacheFlushed& flushed);
  void on(Context& context, const msg::Pause& pause);
  void on(Context& context, const msg::TurnedAway& turned_away);
  void on(Context& context, const msg::GatewayLoad& load) { meter_.note(load, context.now()); }
  void on(Context& context, const msg::Progress& progress) { meter_.note(progress, context.now()); }

  msg::GatewayState snapshot() const;
  void restore(const msg::GatewayState& state);
  msg::Summary summary() const;

 private:
  void log_refusal(Context& context, const std::string& line, const std::string& reason);
  void set_alarm(Context& context) const;
  void finish_once_drained(Context& context) const;

  std::string banner_;
  Duration drain_timeout_;
  Meter meter_;
  RefusalLog refusals_;
  msg::Gate gate_;
  bool has_served_ = false;
  bool draining_ = false;
  std::optional<Time> drain_ends_at_;  // Until the requests that are left have been cut short.
};

}  // namespace baton::actors

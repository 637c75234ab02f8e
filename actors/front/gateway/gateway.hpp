// The gateway's core owns its requests. It keeps each one's prompt, seed and tokens, so it can submit the
// request again to a new coordinator, and it alone ends the request. Its edge handles the sockets and the
// text: see http_edge.hpp, http/ and api/.
#pragma once

#include <set>
#include <string>

#include "actors/front/gateway/coordinator_link.hpp"
#include "actors/front/gateway/errands.hpp"
#include "actors/front/gateway/meter.hpp"
#include "actors/front/gateway/refusal_log.hpp"
#include "config/config.hpp"

namespace baton::actors {

class Gateway {
 public:
  using Inbox = GatewayInbox;

  // The lines of `banner` are logged once the cluster first serves. `first_gate` is as in CoordinatorLink.
  Gateway(const config::Config& config, std::string banner, const msg::Gate& first_gate, int page_tokens);

  void on(Context& context, const msg::Start&) { advance(context); }
  void on(Context& context, const msg::Alarm& alarm);

  // From the HTTP edge, the rechecker and the console.
  void on(Context& context, const msg::Submit& submit);
  void on(Context& context, const msg::Cancel& cancel);
  void on(Context& context, const msg::Pause& pause);
  void on(Context& context, const msg::TurnedAway& turned_away);
  void on(Context& context, const msg::GatewayLoad& load) { meter_.note(load, context.now()); }
  void on(Context& context, const msg::FlushCache& flush);
  void on(Context& context, const msg::FetchKept& fetch);
  void on(Context& context, const msg::AbortRequests& abort);
  void on(Context& context, const msg::FetchResponse& fetch);
  void on(Context& context, const msg::StoredResponse& stored);
  void on(Context& context, const msg::Blame& blame) const { link_.send(context, blame); }

  // From the leaders.
  void on(Context& context, const msg::Tokens& tokens);

  // From the coordinator.
  void on(Context& context, const msg::Progress& progress);
  void on(Context& context, const msg::Recall& order);
  void on(Context& context, const msg::Ended& ended);
  void on(Context& context, const msg::Gate& gate);
  void on(Context& context, const msg::CacheFlushed& flushed) { errands_.on(context, flushed); }
  void on(Context& context, const msg::AbortPassedOn& answer) { errands_.on(context, answer); }
  void on(Context& context, const msg::KeptTokens& kept) { errands_.on(context, kept); }
  void on(Context& context, const msg::Dismissed& dismissed);
  void on(Context& context, const msg::PeerDown& down);

  // From the node.
  void on(Context& context, const msg::Follow& follow);
  void on(Context& context, const msg::Drain& drain);
  void on(Context& context, const msg::Probe& probe);

  msg::GatewayState snapshot() const;
  void restore(const msg::GatewayState& state);
  msg::Summary summary() const;

 private:
  // Null unless the message comes from the request's present room.
  template <class News>
  msg::OpenRequest* about_whom(const Context& context, const News& news);
  void finish(Context& context, std::uint64_t request, const msg::Ending& ending);
  void end(Context& context, std::uint64_t request, const msg::Ending& ending,
           const std::string& overflowed_on = {});
  void pass_to_rechecker(Context& context, msg::OpenRequest open, const msg::Ended& ended) const;
  void lose_rooms(Context& context);
  void end_overdue(Context& context);
  void advance(Context& context);
  void publish_gate(Context& context);
  void set_alarm(Context& context) const;
  void finish_once_drained(Context& context) const;

  std::string banner_;
  bool is_only_gateway_;
  Duration drain_timeout_;
  Duration max_pause_;
  Duration max_resume_wait_;
  std::map<std::uint64_t, msg::OpenRequest> open_;
  std::set<std::pair<Time, std::uint64_t>> deadlines_;
  CoordinatorLink link_;
  Errands errands_;
  Meter meter_;
  RefusalLog refusals_{"overload"};
  RefusalLog rate_limited_{"rate limiting"};
  std::optional<msg::Gate> gate_;  // As the edge last heard it.
  bool has_served_ = false;
  bool draining_ = false;
  std::optional<Time> drain_ends_at_;  // Until the requests that are left have been cut short.
};

}  // namespace baton::actors

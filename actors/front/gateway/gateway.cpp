#include "actors/front/gateway/gateway.hpp"

#include <fmt/core.h>

#include <sstream>

#include "actors/front/gateway/open_request.hpp"
#include "actors/front/gateway/timeline.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

// How often the requests that wait for a coordinator are checked against their limits.
constexpr Duration wait_check_interval = std::chrono::milliseconds(100);

msg::Ending shutting_down() {
  return make_ending(msg::CAUSE_SHUTDOWN, "the server is shutting down", std::chrono::seconds(1));
}

Time deadline_of(const msg::OpenRequest& open) {
  return Time(open.arrived_at() + open.request().deadline_in());
}

// The pages of the step that overflowed were never cached. The request's earlier pages are flushed too: the
// fault may have come from one of them, and then every later request that hit that page would fail as well.
msg::FlushCache flush_of(const msg::OpenRequest& open) {
  msg::FlushCache flush;
  flush.set_keys(open.request().keys());
  flush.set_storage(true);
  return flush;
}

}  // namespace

Gateway::Gateway(const config::Config& config, std::string banner, const msg::Gate& first_gate,
                 int page_tokens)
    : banner_(std::move(banner)),
      is_only_gateway_(!config.has_spread_front()),
      drain_timeout_(config.server.drain_timeout),
      max_pause_(config.recovery.max_pause),
      max_resume_wait_(config.admission.max_resume_wait),
      link_(first_gate, config.recovery.watchdog, max_pause_),
      meter_(page_tokens) {}

void Gateway::on(Context& context, const msg::Submit& submit) {
  msg::OpenRequest& open = open_[submit.request()];
  *open.mutable_request() = submit;
  if (!submit.has_seed()) open.mutable_request()->set_seed(context.random());
  open.set_arrived_at(context.now().count());
  open.set_resumed_tokens(submit.emitted().count());
  if (!submit.has_recheck()) meter_.note(submit, context.now());
  if (submit.has_deadline_in()) deadlines_.emplace(deadline_of(open), submit.request());
  if (draining_) return end(context, submit.request(), shutting_down());
  if (link_.is_enlisted()) link_.send(context, next_submission(open, context.now()));
  if (submit.has_deadline_in() || !link_.is_heard()) set_alarm(context);
}

void Gateway::on(Context& context, const msg::Cancel& cancel) {
  if (open_.contains(cancel.request())) finish(context, cancel.request(), cancel.ending());
}

void Gateway::on(Context& context, const msg::Pause& pause) {
  const auto found = open_.find(pause.request());
  if (found == open_.end()) return;
  found->second.mutable_request()->set_is_paused(pause.is_paused());
  link_.send(context, pause);
}

void Gateway::on(Context& context, const msg::TurnedAway& turned_away) {
  meter_.note(turned_away, context.now());
  if (turned_away.cause() != msg::CAUSE_OVERLOADED) return;
  refusals_.note(context, turned_away.log_line(), turned_away.reason());
  set_alarm(context);
  if (turned_away.shortage() == msg::SHORTAGE_CLUSTER) link_.send(context, turned_away);
}

void Gateway::on(Context& context, const msg::FlushCache& flush) {
  flush.number() == 0 ? link_.send(context, flush) : errands_.begin(context, link_, flush);
}

void Gateway::on(Context& context, const msg::FetchKept& fetch) {
  errands_.begin(context, fetch);
  advance(context);
}

void Gateway::on(Context& context, const msg::AbortRequests& abort) {
  if (context.sender().process() != context.process())
    return context.send(http_edge(context.process()), abort);
  if (!is_only_gateway_) return errands_.begin(context, link_, abort);
  msg::AbortPassedOn answer;
  answer.set_number(abort.number());
  context.send(http_edge(context.process()), std::move(answer));
}

// The edge both asks for the responses that other gateways keep, and answers for those that it keeps.
void Gateway::on(Context& context, const msg::FetchResponse& fetch) {
  if (fetch.has_gateway()) return context.send(http_edge(context.process()), fetch);
  if (is_only_gateway_) {
    msg::StoredResponse none;
    none.set_number(fetch.number());
    return context.send(http_edge(context.process()), std::move(none));
  }
  errands_.begin(context, fetch);
  advance(context);
}

void Gateway::on(Context& context, const msg::StoredResponse& stored) {
  if (stored.gateway() != context.process()) return link_.send(context, stored);
  errands_.on(context, stored);
  set_alarm(context);
}

void Gateway::on(Context& context, const msg::Tokens& tokens) {
  using Completed = std::pair<std::uint64_t, msg::Cause>;
  msg::Tokens taken;
  std::vector<Completed> complete;
  for (const msg::Token& token : tokens.tokens()) {
    const auto found = open_.find(token.attempt().request());
    if (found == open_.end() || !is_next(found->second, token)) continue;
    // A step may give a request several tokens, and the answer may be complete before the last of them.
    if (std::ranges::count(complete, found->first, &Completed::first) > 0) continue;
    const msg::Submit& request = found->second.request();
    take(found->second, *taken.add_tokens() = token, context.now());
    if (token.is_end() || request.emitted().count() == request.max_new_tokens())
      complete.emplace_back(found->first, token.is_end() ? msg::CAUSE_END_TOKEN : msg::CAUSE_LENGTH);
    if (request.has_recheck()) taken.mutable_tokens()->RemoveLast();
  }
  meter_.note(taken, context.now());
  taken.set_group(tokens.group());
  if (!taken.tokens().empty()) context.send(http_edge(context.process()), std::move(taken));
  for (const auto& [request, cause] : complete) finish(context, request, make_ending(cause));
  if (tokens.asks_credit_for() == 0) return;
  msg::Credit credit;
  credit.set_reported(tokens.asks_credit_for());
  *credit.mutable_leader() = tokens.has_leader() ? tokens.leader() : context.sender().process();
  if (tokens.has_leader()) {
    *credit.mutable_coordinator() = context.sender().process();
    *credit.mutable_gateway() = context.process();
  }
  context.send(http_edge(context.process()), std::move(credit));
}

template <class News>
msg::OpenRequest* Gateway::about_whom(const Context& context, const News& news) {
  const auto found = open_.find(news.request());
  if (found == open_.end() || !link_.is_session(context.sender().process())) return nullptr;
  return news.round() >= found->second.submitted_round() ? &found->second : nullptr;
}

void Gateway::on(Context& context, const msg::Progress& progress) {
  msg::OpenRequest* open = about_whom(context, progress);
  if (open == nullptr) return;
  note_progress(*open, progress, context.now());
  note_stage(*open, progress, context.now());
  if (!open->request().has_recheck()) meter_.note(progress, context.now());
}

void Gateway::on(Context& context, const msg::Recall& order) {
  if (msg::OpenRequest* open = about_whom(context, order)) link_.send(context, recall(*open));
}

// A room whose news from the leader is late may refuse a request that is in fact running.
void Gateway::on(Context& context, const msg::Ended& ended) {
  msg::OpenRequest* open = about_whom(context, ended);
  if (open == nullptr) return;
  const msg::Cause cause = ended.ending().cause();
  const bool was_refused = cause == msg::CAUSE_OVERLOADED || cause == msg::CAUSE_DEFERRED;
  if (was_refused && !open->request().has_recheck() &&
      open->request().emitted().count() > ended.answer_tokens())
    return link_.send(context, next_submission(*open, context.now()));
  if (!ended.overflowed_on().empty() && !open->request().keys().empty()) link_.send(context, flush_of(*open));
  end(context, ended.request(), ended.ending(), ended.overflowed_on());
}

void Gateway::on(Context& context, const msg::Gate& gate) {
  if (!link_.is_session(context.sender().process())) return;
  link_.note(gate, context.now());
  advance(context);
}

void Gateway::on(Context& context, const msg::Dismissed& dismissed) {
  if (dismissed.session() == link_.session())
    on(context, msg::about<msg::PeerDown>(context.sender().process()));
}

void Gateway::on(Context& context, const msg::PeerDown& down) {
  if (!link_.is_session(down.process())) return;
  link_.lose(context.now());
  lose_rooms(context);
  advance(context);
}

void Gateway::on(Context& context, const msg::Follow& follow) {
  link_.follow(follow.has_coordinator() ? &follow.coordinator() : nullptr, context.now());
  lose_rooms(context);
  advance(context);
}

void Gateway::on(Context& context, const msg::Drain&) {
  draining_ = true;
  drain_ends_at_ = context.now() + drain_timeout_;
  advance(context);
  finish_once_drained(context);
}

void Gateway::on(Context& context, const msg::Alarm&) {
  refusals_.summarize_if_due(context);
  rate_limited_.summarize_if_due(context);
  while (!deadlines_.empty() && context.now() >= deadlines_.begin()->first)
    finish(context, deadlines_.begin()->second,
           make_ending(msg::CAUSE_DEADLINE, "the request's deadline has passed"));
  if (drain_ends_at_ && context.now() >= *drain_ends_at_) {
    drain_ends_at_.reset();
    while (!open_.empty()) finish(context, open_.begin()->first, shutting_down());
  }
  advance(context);
}

void Gateway::on(Context& context, const msg::Probe&) {
  context.send(supervisor_of(context.process()), msg::Heartbeat());
}

// Ends a request whose room may still be open.
void Gateway::finish(Context& context, std::uint64_t request, const msg::Ending& ending) {
  msg::Cancel cancel;
  cancel.set_request(request);
  *cancel.mutable_ending() = ending;
  cancel.set_answer_tokens(open_.at(request).request().emitted().count());
  link_.send(context, std::move(cancel));
  end(context, request, ending);
}

void Gateway::end(Context& context, std::uint64_t request, const msg::Ending& ending,
                  const std::string& overflowed_on) {
  msg::OpenRequest open = std::move(open_.extract(request).mapped());
  deadlines_.erase({deadline_of(open), request});
  msg::Ended ended;
  ended.set_request(request);
  *ended.mutable_ending() = ending;
  ended.set_overflowed_on(overflowed_on);
  if (open.request().has_recheck()) return pass_to_rechecker(context, std::move(open), ended);

  meter_.note(ended, context.now());
  const std::string line = ending_line(open, ending, context.now());
  if (ending.cause() == msg::CAUSE_OVERLOADED || ending.cause() == msg::CAUSE_RATE_LIMITED) {
    ended.set_log_line(line);
    (ending.cause() == msg::CAUSE_OVERLOADED ? refusals_ : rate_limited_)
        .note(context, line, ending.reason());
    set_alarm(context);
  } else {
    context.log(ending.cause() == msg::CAUSE_FAILED ? Severity::warning : Severity::info, line);
  }
  hand_over_stages(open, ended, context.now());
  context.send(http_edge(context.process()), ended);
  if (open.request().is_sampled()) pass_to_rechecker(context, std::move(open), ended);
  finish_once_drained(context);
}

// A cached page may have been computed by any group. So where numerics differ, a hit rules a recheck out.
void Gateway::pass_to_rechecker(Context& context, msg::OpenRequest open, const msg::Ended& ended) const {
  const bool is_recheck = open.request().has_recheck();
  const bool is_mixed =
      open.cached_tokens() > 0 && (!gate_ || gate_->all_numerics_ids() != open.numerics_id());
  const bool is_usable = is_complete(ended.ending().cause()) && !is_mixed;
  if (std::optional<msg::Answered> answered = is_usable ? answer_of(std::move(open)) : std::nullopt) {
    context.send(rechecker(context.process()), std::move(*answered));
  } else if (is_recheck) {
    context.send(rechecker(context.process()), ended);
  }
}

// Tokens that still come are taken, until the requests are submitted again.
void Gateway::lose_rooms(Context& context) {
  errands_.lose_session(context);
  std::vector<std::uint64_t> rechecks;
  for (auto& [request, open] : open_) {
    if (!open.has_stalled_since()) open.set_stalled_since(context.now().count());
    if (open.request().has_recheck()) rechecks.push_back(request);
    if (open.request().has_recheck() || open.room() == 0) continue;
    open.clear_room();
    note_lost_coordinator(open, context.now());
    meter_.note_lost_room(msg::RequestId{request}, context.now());
  }
  for (const std::uint64_t request : rechecks) end(context, request, make_ending(msg::CAUSE_DEFERRED));
}

// The limits are those that the admission queue applies while no group can serve.
void Gateway::end_overdue(Context& context) {
  std::vector<std::uint64_t> overdue;
  for (const auto& [request, open] : open_) {
    Time limit = Time(open.arrived_at()) + link_.longest_wait();
    if (open.has_started_at()) {
      limit = link_.lost_at() + max_pause_;
      if (open.has_stalled_since()) limit = std::min(limit, Time(open.stalled_since()) + max_resume_wait_);
    }
    if (context.now() >= limit) overdue.push_back(request);
  }
  for (const std::uint64_t request : overdue) finish(context, request, no_coordinator());
}

void Gateway::advance(Context& context) {
  if (link_.keep_up(context)) {
    for (auto& [request, open] : open_) link_.send(context, next_submission(open, context.now()));
  } else if (!link_.is_heard()) {
    end_overdue(context);
  }
  publish_gate(context);
  errands_.advance(context, link_, gate_ && gate_->serving());
  set_alarm(context);
}

void Gateway::publish_gate(Context& context) {
  std::optional<msg::Gate> gate = link_.gate(context.now());
  if (draining_) {
    if (!gate) gate.emplace();
    gate->set_serving(false);
    *gate->mutable_refusal() = shutting_down();
    gate->set_reason(gate->refusal().reason());
  }
  if (!gate || (gate_ && gate->SerializeAsString() == gate_->SerializeAsString())) return;
  gate_ = gate;
  context.send(http_edge(context.process()), *gate);
  if (!gate->serving() || std::exchange(has_served_, true)) return;
  std::istringstream lines(banner_);
  for (std::string line; std::getline(lines, line);) context.log(Severity::info, line);
}

void Gateway::set_alarm(Context& context) const {
  std::optional<Time> next = earlier_of(refusals_.next_summary(), drain_ends_at_);
  next = earlier_of(next, rate_limited_.next_summary());
  next = earlier_of(next, earlier_of(link_.next_alarm(context), errands_.next_alarm(link_)));
  if (!deadlines_.empty()) next = earlier_of(next, deadlines_.begin()->first);
  if (!link_.is_heard() && !open_.empty())
    next = earlier_of(next, (context.now() / wait_check_interval + 1) * wait_check_interval);
  context.set_alarm(next);
}

void Gateway::finish_once_drained(Context& context) const {
  if (draining_ && meter_.live().empty()) context.send(http_edge(context.process()), msg::Drain());
}

msg::GatewayState Gateway::snapshot() const {
  msg::GatewayState state;
  for (const auto& [request, open] : open_) *state.add_requests() = open;
  *state.mutable_link() = link_.snapshot();
  *state.mutable_errands() = errands_.snapshot();
  *state.mutable_meter() = meter_.snapshot();
  if (gate_) *state.mutable_gate() = *gate_;
  state.set_has_served(has_served_);
  state.set_draining(draining_);
  if (drain_ends_at_) state.set_drain_ends_at(drain_ends_at_->count());
  *state.mutable_refusals() = refusals_.snapshot();
  *state.mutable_rate_limited() = rate_limited_.snapshot();
  return state;
}

void Gateway::restore(const msg::GatewayState& state) {
  for (const msg::OpenRequest& open : state.requests()) {
    open_[open.request().request()] = open;
    if (open.request().has_deadline_in()) deadlines_.emplace(deadline_of(open), open.request().request());
  }
  link_.restore(state.link());
  errands_.restore(state.errands());
  meter_.restore(state.meter());
  if (state.has_gate()) gate_ = state.gate();
  has_served_ = state.has_served();
  draining_ = state.draining();
  if (state.has_drain_ends_at()) drain_ends_at_ = Time(state.drain_ends_at());
  refusals_.restore(state.refusals());
  rate_limited_.restore(state.rate_limited());
}

msg::Summary Gateway::summary() const {
  msg::Summary summary;
  summary.set_state(draining_ ? "draining" : "running");
  summary.set_detail(fmt::format("{} open streams", meter_.live().size()));
  *summary.mutable_vitals()->mutable_requests() = meter_.vitals();
  for (const auto& [request, open] : open_) {
    if (open.room() != 0) summary.add_requests(open.room());
  }
  if (!link_.is_heard()) summary.add_problems("has no coordinator");
  msg::Child& child = *summary.add_children();
  child.mutable_address()->set_path(rechecker({}).address.path());
  return summary;
}

}  // namespace baton::actors

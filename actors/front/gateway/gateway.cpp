#include "actors/front/gateway/gateway.hpp"

#include <fmt/core.h>

#include <sstream>

#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

msg::Ending shutting_down() {
  return make_ending(msg::CAUSE_SHUTDOWN, "the server is shutting down", std::chrono::seconds(1));
}

void cut_short(Context& context, msg::RequestId request) {
  msg::Cancel cancel;
  cancel.set_request(static_cast<std::uint64_t>(request));
  *cancel.mutable_ending() = shutting_down();
  context.send(router(context.process()), std::move(cancel));
}

}  // namespace

Gateway::Gateway(std::string banner, Duration drain_timeout, int page_tokens)
    : banner_(std::move(banner)), drain_timeout_(drain_timeout), meter_(page_tokens) {}

// Even a request that arrives just as the drain begins gets a room, because every request is ended by its
// room.
void Gateway::on(Context& context, const msg::Submit& submit) {
  const msg::RequestId request{submit.request()};
  meter_.note(submit, context.now());
  context.send(router(context.process()), submit);
  if (draining_) cut_short(context, request);
}

void Gateway::on(Context& context, const msg::Cancel& cancel) {
  if (meter_.live().contains(msg::RequestId{cancel.request()}))
    context.send(router(context.process()), cancel);
}

void Gateway::on(Context& context, const msg::Pause& pause) {
  if (meter_.live().contains(msg::RequestId{pause.request()})) context.send(router(context.process()), pause);
}

void Gateway::on(Context& context, const msg::TurnedAway& turned_away) {
  meter_.note(turned_away, context.now());
  if (turned_away.cause() != msg::CAUSE_OVERLOADED) return;
  log_refusal(context, turned_away.log_line(), turned_away.reason());
  if (turned_away.shortage() == msg::SHORTAGE_CLUSTER)
    context.send(admission(context.process()), turned_away);
}

void Gateway::on(Context& context, const msg::Token& token) {
  meter_.note(token, context.now());
  context.send(http_edge(context.process()), token);
}

void Gateway::on(Context& context, const msg::Ended& ended) {
  meter_.note(ended, context.now());
  if (!ended.log_line().empty()) log_refusal(context, ended.log_line(), ended.ending().reason());
  context.send(http_edge(context.process()), ended);
  finish_once_drained(context);
}

void Gateway::on(Context& context, const msg::Gate& gate) {
  if (draining_) return;
  gate_ = gate;
  context.send(http_edge(context.process()), gate_);
  if (!gate.serving() || std::exchange(has_served_, true)) return;
  std::istringstream lines(banner_);
  for (std::string line; std::getline(lines, line);) context.log(Severity::info, line);
}

void Gateway::on(Context& context, const msg::Drain&) {
  draining_ = true;
  gate_.Clear();
  *gate_.mutable_refusal() = shutting_down();
  gate_.set_reason(gate_.refusal().reason());
  context.send(http_edge(context.process()), gate_);
  drain_ends_at_ = context.now() + drain_timeout_;
  set_alarm(context);
  finish_once_drained(context);
}

void Gateway::on(Context& context, const msg::Alarm&) {
  refusals_.summarize_if_due(context);
  if (drain_ends_at_ && context.now() >= *drain_ends_at_) {
    drain_ends_at_.reset();
    for (const auto& [request, open] : meter_.live()) cut_short(context, request);
  }
  set_alarm(context);
}

void Gateway::on(Context& context, const msg::Probe&) {
  context.send(supervisor_of(context.process()), msg::Heartbeat());
}

void Gateway::on(Context& context, const msg::FlushCache& flush) {
  context.send(router(context.process()), flush);
}

void Gateway::on(Context& context, const msg::CacheFlushed& flushed) {
  context.send(http_edge(context.process()), flushed);
}

void Gateway::log_refusal(Context& context, const std::string& line, const std::string& reason) {
  const bool had_alarm = refusals_.next_summary().has_value();
  refusals_.note(context, line, reason);
  if (!had_alarm) set_alarm(context);
}

void Gateway::set_alarm(Context& context) const {
  const std::optional<Time> summary = refusals_.next_summary();
  context.set_alarm(!summary || (drain_ends_at_ && *drain_ends_at_ < *summary) ? drain_ends_at_ : summary);
}

void Gateway::finish_once_drained(Context& context) const {
  if (draining_ && meter_.live().empty()) context.send(http_edge(context.process()), msg::Drain());
}

msg::GatewayState Gateway::snapshot() const {
  msg::GatewayState state;
  *state.mutable_meter() = meter_.snapshot();
  *state.mutable_gate() = gate_;
  state.set_has_served(has_served_);
  state.set_draining(draining_);
  if (drain_ends_at_) state.set_drain_ends_at(drain_ends_at_->count());
  *state.mutable_refusals() = refusals_.snapshot();
  return state;
}

void Gateway::restore(const msg::GatewayState& state) {
  meter_.restore(state.meter());
  gate_ = state.gate();
  has_served_ = state.has_served();
  draining_ = state.draining();
  if (state.has_drain_ends_at()) drain_ends_at_ = Time(state.drain_ends_at());
  refusals_.restore(state.refusals());
}

msg::Summary Gateway::summary() const {
  msg::Summary summary;
  summary.set_state(draining_ ? "draining" : "running");
  summary.set_detail(fmt::format("{} open streams", meter_.live().size()));
  *summary.mutable_vitals()->mutable_requests() = meter_.vitals();
  for (const auto& [request, open] : meter_.live()) summary.add_requests(static_cast<std::uint64_t>(request));
  return summary;
}

}  // namespace baton::actors

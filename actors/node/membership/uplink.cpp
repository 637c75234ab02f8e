#include "actors/node/membership/uplink.hpp"

#include <fmt/core.h>

#include "actors/node/membership/kv_transport.hpp"

namespace baton::actors {

Uplink::Uplink(const config::Config& config, msg::NodeCard card, std::vector<msg::GroupShape> groups)
    : front_node_(config.nodes.front()), card_(std::move(card)), groups_(std::move(groups)) {
  state_.set_session(1);
  state_.set_longest_silence(Duration(config.recovery.watchdog).count());
  state_.mutable_vitals()->set_reason("no answer has come yet");
}

void Uplink::on(Context& context, const msg::Start&) {
  ask_to_join(context);
}

void Uplink::on(Context& context, const msg::Alarm&) {
  if (has_joined()) state_.set_silent_ticks(state_.silent_ticks() + 1);
  if (pulse().is_too_long(state_.silent_ticks())) end_session(context, pulse().silence());
  ask_to_join(context);
}

// The uplink takes the timeout from the roster, since the two nodes' configs may differ.
void Uplink::on(Context& context, const msg::Welcome& welcome) {
  if (welcome.session() != state_.session()) return;
  if (welcome.kv_transport() != card_.kv_transport()) return refuse_front_node(context, welcome);
  state_.set_silent_ticks(0);
  if (has_joined()) return;
  state_.mutable_vitals()->set_joined(true);
  state_.mutable_vitals()->clear_reason();
  state_.set_longest_silence(welcome.longest_silence());
  context.set_alarm(context.now() + pulse().tick());
  context.log(Severity::info, fmt::format("joined the cluster of node {}", front_node_.name));
  context.send(node(context.process()), msg::Joined());
}

void Uplink::on(Context& context, const msg::Unwelcome& unwelcome) {
  if (unwelcome.session() != state_.session()) return;
  if (unwelcome.is_final()) return context.send(node(context.process()), unwelcome);
  end_session(context, unwelcome.reason());
}

void Uplink::on(Context& context, const msg::PeerDown&) {
  state_.set_is_watching(false);
  end_session(context, "there is no link to it");
}

// An older first node, which can send KV only unencrypted, does not compare transports and welcomes this
// node. So this node refuses instead, before it has told the first node of any rank.
void Uplink::refuse_front_node(Context& context, const msg::Welcome& welcome) const {
  msg::Unwelcome unwelcome;
  unwelcome.set_session(state_.session());
  unwelcome.set_reason(describe_other_transport(card_, front_node_.name, welcome.kv_transport()));
  unwelcome.set_is_final(true);
  context.send(node(context.process()), std::move(unwelcome));
}

void Uplink::ask_to_join(Context& context) {
  if (!state_.is_watching()) context.watch(any_front_node());
  state_.set_is_watching(true);
  msg::Join join;
  join.set_session(state_.session());
  *join.mutable_card() = card_;
  join.mutable_groups()->Assign(groups_.begin(), groups_.end());
  join.set_sent_at(context.now().count());
  join.set_was_welcomed(has_joined());
  context.send(roster(context.process()), std::move(join));
  context.set_alarm(context.now() + pulse().tick());
}

void Uplink::end_session(Context& context, const std::string& reason) {
  if (has_joined()) {
    context.log(Severity::warning, fmt::format("lost node {}: {}", front_node_.name, reason));
    context.send(node(context.process()), msg::Parted());
  } else if (reason != state_.vitals().reason()) {
    context.log(Severity::info, describe_wait(reason));
  }
  state_.set_session(state_.session() + 1);
  state_.set_silent_ticks(0);
  state_.mutable_vitals()->set_joined(false);
  state_.mutable_vitals()->set_reason(reason);
}

std::string Uplink::describe_wait(const std::string& reason) const {
  return fmt::format("waiting for node {} at {}: {}", front_node_.name, front_node_.address(), reason);
}

msg::Summary Uplink::summary() const {
  msg::Summary summary;
  summary.set_state(has_joined() ? "joined" : "joining");
  if (!has_joined()) summary.set_detail(describe_wait(state_.vitals().reason()));
  *summary.mutable_vitals()->mutable_uplink() = state_.vitals();
  if (!has_joined()) summary.add_problems("has not joined the cluster");
  return summary;
}

}  // namespace baton::actors

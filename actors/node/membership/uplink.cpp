#include "actors/node/membership/uplink.hpp"

#include <fmt/core.h>

#include "actors/node/membership/kv_transport.hpp"

namespace baton::actors {

Uplink::Uplink(const config::Config& config, msg::NodeCard card, const std::vector<msg::GroupShape>& groups)
    : first_node_(config.nodes.front()),
      has_election_(config.has_election()),
      has_relay_(!config.is_worker()),
      card_(std::move(card)),
      election_(config) {
  state_.mutable_groups()->Assign(groups.begin(), groups.end());
  state_.set_session(1);
  state_.set_longest_silence(Duration(config.recovery.watchdog).count());
  state_.mutable_vitals()->set_reason("no answer has come yet");
  if (!has_election_) *state_.mutable_followed() = any_boot_of(config, first_node_);
}

void Uplink::on(Context& context, const msg::Start&) {
  if (has_election_) election_.start(context);
  ask_to_join(context);
  context.set_alarm(context.now() + pulse().tick());
}

void Uplink::on(Context& context, const msg::Alarm&) {
  if (has_joined()) state_.set_silent_ticks(state_.silent_ticks() + 1);
  if (pulse().is_too_long(state_.silent_ticks())) end_session(context, pulse().silence());
  if (has_election_) election_.tick(context);
  ask_to_join(context);
  context.set_alarm(context.now() + pulse().tick());
}

// The uplink takes the timeout from the roster, since the two nodes' configs may differ.
void Uplink::on(Context& context, const msg::Welcome& welcome) {
  if (welcome.session() != state_.session()) return;
  if (welcome.kv_transport() != card_.kv_transport()) return refuse_followed(context, welcome);
  // The last welcome of a node that has died can arrive after the first of its next boot.
  if (has_joined() && !is_joined_with(context.sender().process()))
    return end_session(context, "it has restarted");
  state_.set_silent_ticks(0);
  if (!has_joined()) {
    state_.set_joined_boot(context.sender().process().boot());
    state_.mutable_vitals()->set_joined(true);
    state_.mutable_vitals()->clear_reason();
    state_.set_has_ever_joined(true);
    state_.set_longest_silence(welcome.longest_silence());
    context.set_alarm(context.now() + pulse().tick());
    context.log(Severity::info, fmt::format("joined the cluster of node {}", followed_name()));
    msg::Joined joined;
    *joined.mutable_node() = state_.followed();
    if (has_relay_) context.send(survey_relay(context.process()), joined);
    context.send(node(context.process()), std::move(joined));
  }
  pass_on_changes(context, welcome);
}

void Uplink::pass_on_changes(Context& context, const msg::Welcome& welcome) {
  const msg::Welcome last = std::exchange(*state_.mutable_welcome(), welcome);
  if (welcome.settings().SerializeAsString() != last.settings().SerializeAsString())
    context.send(node(context.process()), welcome.settings());
  if (welcome.coordinator() == last.coordinator()) return;
  msg::Follow follow;
  if (welcome.has_coordinator()) *follow.mutable_coordinator() = welcome.coordinator();
  context.send(node(context.process()), std::move(follow));
}

// A node with the wrong model could win an election. The nodes that have served together then wait until it
// gives up, and do not stop.
void Uplink::on(Context& context, const msg::Unwelcome& unwelcome) {
  if (unwelcome.session() != state_.session()) return;
  if (unwelcome.is_final() && !(has_election_ && state_.has_ever_joined()))
    return context.send(node(context.process()), unwelcome);
  end_session(context, unwelcome.reason());
}

void Uplink::on(Context& context, const msg::PeerDown& down) {
  if (!is_followed(down.process())) return;
  state_.set_is_watching(false);
  end_session(context, "there is no link to it");
}

// The roster hears at once of a change that this node's console has made.
void Uplink::on(Context& context, const msg::Settings& settings) {
  *state_.mutable_settings() = settings;
  if (has_joined() && settings.version() > state_.welcome().settings().version()) ask_to_join(context);
}

void Uplink::on(Context& context, const msg::EpochNews& news) {
  if (!has_election_) return;
  const msg::Epoch before = election_.highest();
  const bool is_from_coordinator = election_.on(context, news);
  if (election_.highest() != before) unfollow(context);
  if (!is_from_coordinator || state_.has_followed()) return;
  *state_.mutable_followed() = any_boot_of(context.sender().process());
  ask_to_join(context);
}

// An older first node, which can send KV only unencrypted, does not compare transports and welcomes this
// node. So this node refuses instead, before it has told the first node of any rank.
void Uplink::refuse_followed(Context& context, const msg::Welcome& welcome) const {
  msg::Unwelcome unwelcome;
  unwelcome.set_session(state_.session());
  unwelcome.set_reason(describe_other_transport(card_, followed_name(), welcome.kv_transport()));
  unwelcome.set_is_final(true);
  context.send(node(context.process()), std::move(unwelcome));
}

void Uplink::ask_to_join(Context& context) {
  if (!state_.has_followed()) return;
  if (!state_.is_watching()) context.watch(state_.followed());
  state_.set_is_watching(true);
  msg::Join join;
  join.set_session(state_.session());
  *join.mutable_card() = card_;
  *join.mutable_groups() = state_.groups();
  join.set_sent_at(context.now().count());
  join.set_was_welcomed(has_joined());
  if (has_election_) *join.mutable_epoch() = election_.highest();
  if (state_.has_settings()) *join.mutable_settings() = state_.settings();
  context.send(roster(state_.followed()), std::move(join));
}

void Uplink::end_session(Context& context, const std::string& reason) {
  if (has_joined()) {
    context.log(Severity::warning, fmt::format("lost node {}: {}", followed_name(), reason));
    if (has_relay_) context.send(survey_relay(context.process()), msg::Parted());
    context.send(node(context.process()), msg::Parted());
  } else if (reason != state_.vitals().reason() && state_.has_followed()) {
    context.log(Severity::info, describe_wait(reason));
  }
  state_.set_session(state_.session() + 1);
  state_.set_silent_ticks(0);
  state_.clear_welcome();
  state_.mutable_vitals()->set_joined(false);
  state_.mutable_vitals()->set_reason(reason);
}

void Uplink::unfollow(Context& context) {
  if (!state_.has_followed()) return;
  end_session(context, "a later epoch has begun");
  state_.clear_followed();
  state_.set_is_watching(false);
}

const std::string& Uplink::followed_name() const {
  return is_on_first_node(state_.followed()) ? first_node_.name : state_.followed().node();
}

std::string Uplink::describe_wait(const std::string& reason) const {
  if (!state_.has_followed()) return "waiting for word from a node that coordinates";
  const bool is_first = is_on_first_node(state_.followed());
  return fmt::format("waiting for node {} at {}: {}", followed_name(),
                     is_first ? first_node_.address() : state_.followed().node_address(), reason);
}

msg::UplinkState Uplink::snapshot() const {
  msg::UplinkState state = state_;
  *state.mutable_election() = election_.snapshot();
  return state;
}

void Uplink::restore(const msg::UplinkState& state) {
  state_ = state;
  election_.restore(state.election());
  state_.clear_election();
}

msg::Summary Uplink::summary() const {
  msg::Summary summary;
  msg::UplinkVitals& vitals = *summary.mutable_vitals()->mutable_uplink() = state_.vitals();
  vitals.set_coordinates(election_.coordinates());
  *vitals.mutable_epoch() = election_.highest();
  vitals.set_election_trouble(election_.trouble());
  summary.set_state(election_.coordinates() ? "coordinating" : has_joined() ? "joined" : "joining");
  if (has_joined() || election_.coordinates()) return summary;
  summary.set_detail(describe_wait(state_.vitals().reason()));
  summary.add_problems("has not joined the cluster");
  return summary;
}

}  // namespace baton::actors

#include "actors/node/membership/election.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace baton::actors {
namespace {

// A ballot can lag behind the news of a later election for a moment.
constexpr int most_ticks_behind = 2;

void tell_own_node(Context& context, const msg::Epoch* epoch) {
  msg::Coordinate order;
  if (epoch != nullptr) *order.mutable_epoch() = *epoch;
  context.send(roster(context.process()), order);
  context.send(node(context.process()), std::move(order));
}

}  // namespace

msg::Process any_boot_of(const config::Config& config, const config::Node& node) {
  msg::Process process = node_of({});
  if (config.is_first(node)) return process;
  process.set_node(node.name);
  process.set_node_address(node.address());
  return process;
}

Election::Election(const config::Config& config) : may_coordinate_(config.may_coordinate(config.node)) {
  for (const config::Node& node : config.nodes) {
    if (node.name == config.node.name) continue;
    if (may_coordinate_) nodes_.push_back(any_boot_of(config, node));
    if (config.may_coordinate(node)) candidates_.push_back(any_boot_of(config, node));
  }
}

void Election::tick(Context& context) {
  if (!state_.has_ballot()) return;
  state_.set_behind_ticks(is_behind() ? state_.behind_ticks() + 1 : 0);
  if (state_.behind_ticks() == most_ticks_behind + 1) context.log(Severity::error, trouble());
  for (const msg::Process& candidate : candidates_) tell(context, candidate);
}

void Election::on(Context& context, const msg::Ballot& ballot) {
  const bool is_first = !state_.has_ballot();
  if (ballot.error().empty() != state_.ballot().error().empty()) {
    context.log(ballot.error().empty() ? Severity::info : Severity::warning,
                ballot.error().empty() ? "etcd answers again" : ballot.error());
  }
  *state_.mutable_ballot() = ballot;
  if (ballot.stored() > highest()) raise(context, ballot.stored());
  take_office_if_elected(context);
  if (is_first) tick(context);
}

void Election::on(Context& context, const msg::Fitness& fitness) {
  auto& flaws = *state_.mutable_flaws();
  const auto known = std::ranges::find(flaws, fitness.flaw());
  if ((known != flaws.end()) == fitness.has_flaw() ||
      (fitness.flaw() != msg::Fitness::LEAVING && !coordinates()))
    return;
  if (fitness.has_flaw()) {
    flaws.Add(fitness.flaw());
  } else {
    flaws.erase(known);
  }
  if (fitness.has_flaw() && fitness.flaw() == msg::Fitness::ISOLATED)
    context.log(Severity::warning, "this node reaches no other, and lets another be elected");
  campaign(context);
}

void Election::on(Context& context, const msg::ResetEpoch&) {
  msg::Epoch next;
  next.set_era(highest().era() + 1);
  context.log(Severity::warning, "the console reset the epoch");
  raise(context, next);
  take_office_if_elected(context);
  tick(context);
}

bool Election::on(Context& context, const msg::EpochNews& news) {
  if (!state_.has_ballot()) return false;
  if (news.epoch() > highest()) {
    raise(context, news.epoch());
    take_office_if_elected(context);
  }
  if (coordinates() || news.epoch() < highest()) {
    if (news.epoch() < highest() || !news.coordinates()) tell(context, context.sender().process());
    return false;
  }
  return news.coordinates();
}

std::string Election::trouble() const {
  if (state_.behind_ticks() <= most_ticks_behind) return state_.ballot().error();
  return fmt::format(
      "etcd elected node {:?} at revision {}, but the cluster has seen revision {}; if etcd was rebuilt, "
      "give the console's `reset-epoch`",
      state_.ballot().holder(), state_.ballot().revision(), highest().revision());
}

bool Election::is_behind() const {
  return state_.ballot().revision() != 0 && state_.ballot().revision() < highest().revision();
}

void Election::raise(Context& context, const msg::Epoch& epoch) {
  *state_.mutable_highest() = epoch;
  if (coordinates()) {
    state_.set_coordinates(false);
    context.log(Severity::info, "this node no longer coordinates");
    tell_own_node(context, nullptr);
  }
  // The other flaws were those of its last term.
  const bool is_leaving = std::ranges::count(state_.flaws(), msg::Fitness::LEAVING) > 0;
  state_.clear_flaws();
  if (is_leaving) state_.add_flaws(msg::Fitness::LEAVING);
  campaign(context);
}

void Election::take_office_if_elected(Context& context) {
  msg::Epoch epoch = highest();
  epoch.set_revision(state_.ballot().revision());
  if (!state_.ballot().is_own() || epoch <= highest()) return;
  raise(context, epoch);
  state_.set_coordinates(true);
  context.log(Severity::info,
              fmt::format("this node coordinates, in epoch {}.{}", epoch.era(), epoch.revision()));
  tell_own_node(context, &epoch);
  for (const msg::Process& node : nodes_) tell(context, node);
}

void Election::campaign(Context& context) const {
  msg::Campaign campaign;
  campaign.set_stands(may_coordinate_ && state_.flaws().empty());
  *campaign.mutable_highest() = highest();
  context.send(election_edge(context.process()), std::move(campaign));
}

void Election::tell(Context& context, const msg::Process& node) const {
  msg::EpochNews news;
  *news.mutable_epoch() = highest();
  news.set_coordinates(coordinates());
  context.send(uplink(node), std::move(news));
}

}  // namespace baton::actors

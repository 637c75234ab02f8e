#include "actors/observe/actor_registry.hpp"

#include <algorithm>

#include "actors/front/admission/admission_queue.hpp"
#include "actors/front/admission/gate_limits.hpp"
#include "actors/front/gateway/gateway.hpp"
#include "actors/front/gateway/rechecker.hpp"
#include "actors/front/room/room.hpp"
#include "actors/front/router/router.hpp"
#include "actors/hicache/manager.hpp"
#include "actors/node/membership/roster.hpp"
#include "actors/node/membership/uplink.hpp"
#include "actors/node/plan/group_outline.hpp"
#include "actors/node/supervisor/node.hpp"
#include "actors/observe/console/console.hpp"
#include "actors/observe/console/survey_relay.hpp"
#include "actors/rank/executor/executor.hpp"
#include "actors/rank/follower.hpp"
#include "actors/rank/leader.hpp"

namespace baton::actors {
namespace {

std::vector<NamedActor> node_actors(const Blueprint& blueprint) {
  const config::Config& config = blueprint.config;
  std::vector<NamedActor> actors;
  actors.push_back({console({}).address.path(), make_actor<Console>(blueprint.node_pid)});
  // Every node has one, since `baton console` may read a later config than the one that the node runs.
  actors.push_back({survey_relay({}).address.path(), make_actor<SurveyRelay>()});
  if (!config.nodes.empty() && config.may_coordinate(config.node))
    actors.push_back(
        {roster({}).address.path(), make_actor<Roster>(config, blueprint.card, blueprint.groups)});
  actors.push_back({node_name, make_actor<Node>(config, blueprint.card, blueprint.groups)});
  if (config.has_uplink())
    actors.push_back(
        {uplink({}).address.path(), make_actor<Uplink>(config, blueprint.card, blueprint.groups)});
  return actors;
}

std::vector<std::string> workers_with_storage(const config::Config& config) {
  std::vector<std::string> names;
  for (const config::Node& node : config.nodes) {
    const bool has_groups = std::ranges::count(config.other_groups, node.name, &config::Group::node) > 0;
    if (has_groups && node.host_size != 0 && !config.hicache.storage_dir.empty())
      names.push_back(config.is_first(node) ? "" : node.name);
  }
  return names;
}

std::vector<msg::GroupShape> all_groups(const Blueprint& blueprint) {
  std::vector<msg::GroupShape> groups = blueprint.groups;
  for (const config::Group& group : blueprint.config.other_groups) groups.push_back(outline_of(group));
  return groups;
}

std::vector<NamedActor> gateway_actors(const Blueprint& blueprint) {
  const config::Config& config = blueprint.config;
  msg::Gate first_gate = gate_limits_of(GroupRegistry(all_groups(blueprint)));
  if (config.admission.enabled) first_gate.set_max_wait(Duration(config.admission.max_wait).count());
  std::vector<NamedActor> actors;
  actors.push_back({rechecker({}).address.path(), make_actor<Rechecker>()});
  actors.push_back({gateway({}).address.path(),
                    make_actor<Gateway>(config, blueprint.banner, first_gate, blueprint.layout.page_tokens)});
  return actors;
}

std::vector<NamedActor> coordinator_actors(const Blueprint& blueprint) {
  const config::Config& config = blueprint.config;
  std::vector<NamedActor> actors;
  actors.push_back({router({}).address.path(),
                    make_actor<Router>(config.admission, config.recovery, config.hicache,
                                       workers_with_storage(config), config.cluster.credit_window)});
  actors.push_back(
      {admission({}).address.path(),
       make_actor<AdmissionQueue>(all_groups(blueprint), config.admission, config.recovery.max_pause)});
  return actors;
}

std::vector<NamedActor> hicache_actors(const Blueprint& blueprint) {
  std::vector<NamedActor> actors;
  actors.push_back(
      {hicache({}).address.path(), make_actor<Manager>(blueprint.tiers, blueprint.config.hicache.patience)});
  return actors;
}

std::vector<NamedActor> rank_actors(const Blueprint& blueprint, const msg::Process& process) {
  const msg::GroupShape& group =
      *std::ranges::find(blueprint.groups, group_of(process), &msg::GroupShape::name);
  const model::Shard shard{rank_of(process), group.tp()};
  std::vector<NamedActor> actors;
  actors.push_back({executor(process).address.path(), make_actor<Executor>(blueprint.layout, shard)});
  actors.push_back({process.name(), shard.rank == 0 ? make_actor<Leader>(group, blueprint.config.hicache)
                                                    : make_actor<Follower>()});
  return actors;
}

}  // namespace

std::vector<NamedActor> first_actors(const Blueprint& blueprint, const msg::Process& process) {
  if (process.name() == node_name) return node_actors(blueprint);
  if (process.name() == front_name) return gateway_actors(blueprint);
  if (process.name() == coordinator_name) return coordinator_actors(blueprint);
  return process.name() == hicache_name ? hicache_actors(blueprint) : rank_actors(blueprint, process);
}

std::unique_ptr<Actor> make_actor_at(const Blueprint& blueprint, const msg::Process& process,
                                     const std::string& path) {
  const config::Config& config = blueprint.config;
  if (path.starts_with("front/room/")) return make_actor<Room>(config.recovery, config.hicache);
  for (NamedActor& each : first_actors(blueprint, process)) {
    if (each.path == path) return std::move(each.actor);
  }
  return Node(config, blueprint.card, blueprint.groups).make_supervisor(path);
}

}  // namespace baton::actors

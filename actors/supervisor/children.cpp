#include "actors/supervisor/children.hpp"

#include <algorithm>

#include "actors/admission/admission_queue.hpp"
#include "actors/console/console.hpp"
#include "actors/executor/executor.hpp"
#include "actors/gateway/gateway.hpp"
#include "actors/hicache/manager.hpp"
#include "actors/rank/follower.hpp"
#include "actors/rank/leader.hpp"
#include "actors/room/room.hpp"
#include "actors/router/router.hpp"
#include "actors/supervisor/node.hpp"

namespace baton::actors {
namespace {

std::vector<NamedActor> first_actors(const Blueprint& blueprint, const msg::Process& process) {
  const auto& [config, groups, tiers, layout, banner] = blueprint;
  if (process.name() == node_name) return node_actors(config, groups, 0);
  if (process.name() == front_name) return front_actors(config, groups, banner);
  if (process.name() == hicache_name) return hicache_actors(config, tiers);
  const auto group = std::ranges::find(groups, group_of(process), &msg::GroupShape::name);
  return rank_actors(config, *group, layout, rank_of(process));
}

}  // namespace

std::vector<NamedActor> node_actors(const config::Config& config, const std::vector<msg::GroupShape>& groups,
                                    int pid) {
  std::vector<NamedActor> actors;
  actors.push_back({console({}).address.path(), make_actor<Console>(pid)});
  actors.push_back({node_name, make_actor<Node>(groups, config)});
  return actors;
}

std::vector<NamedActor> front_actors(const config::Config& config, const std::vector<msg::GroupShape>& groups,
                                     const std::string& banner) {
  std::vector<NamedActor> actors;
  actors.push_back({gateway({}).address.path(),
                    make_actor<Gateway>(banner, config.server.drain_timeout, groups.front().page_tokens())});
  actors.push_back(
      {router({}).address.path(), make_actor<Router>(config.admission, config.recovery, config.hicache)});
  actors.push_back({admission({}).address.path(),
                    make_actor<AdmissionQueue>(groups, config.admission, config.recovery.max_pause)});
  return actors;
}

std::vector<NamedActor> hicache_actors(const config::Config& config, const msg::TierShape& tiers) {
  std::vector<NamedActor> actors;
  actors.push_back({hicache({}).address.path(), make_actor<Manager>(tiers, config.hicache.patience)});
  return actors;
}

std::vector<NamedActor> rank_actors(const config::Config& config, const msg::GroupShape& group,
                                    const model::CacheLayout& layout, int rank) {
  const std::string name = rank_name(group.name(), rank);
  std::vector<NamedActor> actors;
  actors.push_back({name + "/executor", make_actor<Executor>(layout, model::Shard{rank, group.tp()})});
  actors.push_back({name, rank == 0 ? make_actor<Leader>(group, config.hicache) : make_actor<Follower>()});
  return actors;
}

std::unique_ptr<Actor> make_actor_at(const Blueprint& blueprint, const msg::Process& process,
                                     const std::string& path) {
  const config::Config& config = blueprint.config;
  if (path.starts_with("front/room/")) return make_actor<Room>(config.recovery, config.hicache);
  for (NamedActor& each : first_actors(blueprint, process)) {
    if (each.path == path) return std::move(each.actor);
  }
  return Node(blueprint.groups, config).make_supervisor(path);
}

int rank_of(const msg::Process& rank) {
  return std::stoi(rank.name().substr(rank.name().rfind('-') + 1));
}

}  // namespace baton::actors

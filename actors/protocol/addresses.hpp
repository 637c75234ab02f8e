// The address of each actor and edge: its process and its path, typed with the inbox that it accepts.
#pragma once

#include <string>

#include "actors/protocol/inboxes.hpp"

namespace baton::actors {

inline constexpr const char* node_name = "node";
inline constexpr const char* front_name = "front";  // A gateway's process.
inline constexpr const char* coordinator_name = "coordinator";
inline constexpr const char* hicache_name = "hicache";

inline std::string rank_name(const std::string& group, int rank) {
  return group + "/rank-" + std::to_string(rank);
}

// The number in a rank's name: 1 for "decode-0/rank-1".
inline int rank_of(const msg::Process& rank) {
  return std::stoi(rank.name().substr(rank.name().rfind('-') + 1));
}

// The process that started `process`, or `process` itself if that is the node.
inline msg::Process node_of(msg::Process process) {
  process.set_name(node_name);
  process.clear_counter();
  return process;
}

inline bool is_rank(const msg::Process& process) {
  return process.name().find('/') != std::string::npos;
}

// The first node of the config goes unnamed in addresses, like the only node of a config that has no
// [[node]].
inline bool is_on_first_node(const msg::Process& process) {
  return process.node().empty();
}

// An address for the node of `process` that matches whichever boot of it runs now. Its boot is 0, which no
// real boot is.
inline msg::Process any_boot_of(const msg::Process& process) {
  msg::Process any = node_of(process);
  any.clear_boot();
  return any;
}

// Whether a message addressed to `to` is meant for `process`.
inline bool reaches(const msg::Process& to, const msg::Process& process) {
  if (to.boot() != 0) return to == process;
  return to.name() == node_name && process.name() == node_name && to.node() == process.node();
}

// Whether `from` dials `to` again after their link was lost. On these links the protocol marks the gap: by
// sessions between nodes and with the coordinator, and by new rounds for a leader's tokens.
inline bool dials_again(const msg::Process& from, const msg::Process& to) {
  if (from.name() == node_name) return to.name() == node_name;
  return from.name() == front_name ? to.name() == coordinator_name : is_rank(from) && to.name() == front_name;
}

// The value of Attempt.front.
inline std::uint32_t tag_of_coordinator(const msg::Process& coordinator) {
  constexpr std::uint64_t spread = 0x9e3779b97f4a7c15;
  return static_cast<std::uint32_t>(coordinator.boot() * spread >> 32) + coordinator.counter();
}

// Stands for one incarnation of a gateway in the id of a response that it keeps.
inline std::uint32_t tag_of_gateway(const msg::Process& gateway) {
  return tag_of_coordinator(gateway);
}

// Stands for a group in the id of a resumable stream's event. It is FNV-1a, which every build agrees on.
inline std::uint32_t tag_of_group(std::string_view name) {
  std::uint32_t tag = 2166136261;
  for (const unsigned char letter : name) tag = (tag ^ letter) * 16777619;
  return tag;
}

inline Ref<NodeInbox> node(const msg::Process& any) {
  return {node_of(any), node_name};
}

inline Ref<RosterInbox> roster(const msg::Process& any) {
  return {node_of(any), "roster"};
}

inline Ref<UplinkInbox> uplink(const msg::Process& any) {
  return {node_of(any), "uplink"};
}

inline Ref<ArchiveInbox> archive(const msg::Process& any) {
  return {node_of(any), "node/archive"};
}

inline Ref<ElectionEdgeInbox> election_edge(const msg::Process& any) {
  return {node_of(any), "uplink/etcd"};
}

inline Ref<SurveyRelayInbox> survey_relay(const msg::Process& any) {
  return {node_of(any), "console/relay"};
}

inline Ref<ProcessEdgeInbox> process_edge(const msg::Process& any) {
  return {node_of(any), "node/processes"};
}

inline Ref<ConfigEdgeInbox> config_edge(const msg::Process& any) {
  return {node_of(any), "node/config"};
}

inline Ref<ConsoleInbox> console(const msg::Process& any) {
  return {node_of(any), "console"};
}

// "decode-0" for "decode-0/rank-1", and "front" for "front".
inline std::string_view group_of(const msg::Process& process) {
  return std::string_view(process.name()).substr(0, process.name().find('/'));
}

inline Ref<SupervisorInbox> supervisor_of(const msg::Process& child) {
  return {node_of(child), std::string(group_of(child))};
}

inline Ref<GatewayInbox> gateway(const msg::Process& front) {
  return {front, "front/gateway"};
}

inline Ref<HttpEdgeInbox> http_edge(const msg::Process& front) {
  return {front, "front/gateway/http"};
}

inline Ref<RecheckerInbox> rechecker(const msg::Process& front) {
  return {front, "front/gateway/rechecker"};
}

inline Ref<RouterInbox> router(const msg::Process& coordinator) {
  return {coordinator, "front/router"};
}

inline Ref<AdmissionInbox> admission(const msg::Process& coordinator) {
  return {coordinator, "front/admission"};
}

inline Ref<RoomInbox> room(const msg::Process& coordinator, msg::RequestId request) {
  return {coordinator, "front/room/" + std::to_string(static_cast<std::uint64_t>(request))};
}

inline Ref<ManagerInbox> hicache(const msg::Process& process) {
  return {process, "hicache/manager"};
}

inline Ref<DiskInbox> disk_edge(const msg::Process& process) {
  return {process, "hicache/manager/disk"};
}

// A rank's actor, leader or follower, has the path of its process.
template <class Inbox>
Ref<Inbox> rank_actor(const msg::Process& rank) {
  return {rank, rank.name()};
}

inline Ref<LeaderInbox> leader(const msg::Process& rank_0) {
  return rank_actor<LeaderInbox>(rank_0);
}

inline const msg::Process& rank_0_of(const msg::Group& group) {
  return group.members(0).process();
}

inline Ref<ExecutorInbox> executor(const msg::Process& rank) {
  return {rank, rank.name() + "/executor"};
}

inline Ref<DeviceInbox> device_edge(const msg::Process& rank) {
  return {rank, rank.name() + "/executor/device"};
}

// A path that is unique in the cluster. Some actors, such as "node", exist on several nodes, so on any but
// the first their paths get "@NAME" appended. Only one coordinator counts at a time, so its actors keep their
// paths.
inline std::string unique_path(const msg::Address& address) {
  const msg::Process& process = address.process();
  const std::string root = address.path().substr(0, address.path().find('/'));
  const bool is_common = root == node_name || root == hicache_name || root == "console" || root == "uplink" ||
                         root == coordinator_name ||
                         (root == front_name && process.name() != coordinator_name);
  return is_common && !is_on_first_node(process) ? address.path() + "@" + process.node() : address.path();
}

inline std::string unique_name(const msg::Process& process) {
  return unique_path(Ref<Accepts<>>(process, process.name()).address);
}

inline int cached_tokens_in(const msg::CacheHits& hits) {
  return hits.device() + hits.host() + hits.storage();
}

inline std::string link_lost(const msg::Process& process) {
  return "the link to " + unique_name(process) + " was lost";
}

// Asks the supervisor of `process` to restart it, and the rest of its group.
inline void report_failure(Outbox& outbox, const msg::Process& process, const std::string& reason,
                           bool is_planned = false) {
  auto failed = msg::about<msg::Failed>(process);
  failed.set_reason(reason);
  failed.set_is_planned(is_planned);
  if (process.node() != outbox.process().node())
    return outbox.send(node(outbox.process()), std::move(failed));
  outbox.send(supervisor_of(process), std::move(failed));
}

}  // namespace baton::actors

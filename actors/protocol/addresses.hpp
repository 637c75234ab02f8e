// The address of each actor and edge: its process and its path, typed with the inbox that it accepts.
#pragma once

#include <string>

#include "actors/protocol/inboxes.hpp"

namespace baton::actors {

inline constexpr const char* node_name = "node";
inline constexpr const char* front_name = "front";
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

inline bool is_on_worker(const msg::Process& process) {
  return !process.node().empty();
}

// An address for the front's node that matches whichever boot of it runs now. Its boot is 0, which no real
// boot is.
inline msg::Process any_front_node() {
  return node_of({});
}

inline bool is_front_node(const msg::Process& process) {
  return process.name() == node_name && !is_on_worker(process);
}

// Whether a message addressed to `to` is meant for `process`.
inline bool reaches(const msg::Process& to, const msg::Process& process) {
  return to == process || (to == any_front_node() && is_front_node(process));
}

inline Ref<NodeInbox> node(const msg::Process& any) {
  return {node_of(any), node_name};
}

inline Ref<RosterInbox> roster(const msg::Process& any) {
  return {is_on_worker(any) ? any_front_node() : node_of(any), "roster"};
}

inline Ref<UplinkInbox> uplink(const msg::Process& any) {
  return {node_of(any), "uplink"};
}

inline Ref<ArchiveInbox> archive(const msg::Process& any) {
  return {node_of(any), "node/archive"};
}

// Where `sender` sends an order for the node that runs `process`: to its own node, or else to the roster,
// which passes the order on.
inline Ref<NodeOrders> keeper_of(const msg::Process& process, const msg::Process& sender) {
  return Ref<NodeOrders>(process.node() == sender.node() ? node(sender).address : roster(sender).address);
}

inline Ref<ProcessEdgeInbox> process_edge(const msg::Process& any) {
  return {node_of(any), "node/processes"};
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

inline Ref<RouterInbox> router(const msg::Process& front) {
  return {front, "front/router"};
}

inline Ref<AdmissionInbox> admission(const msg::Process& front) {
  return {front, "front/admission"};
}

inline Ref<RoomInbox> room(const msg::Process& front, msg::RequestId request) {
  return {front, "front/room/" + std::to_string(static_cast<std::uint64_t>(request))};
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

// A path that is unique in the cluster. Some actors, such as "node", exist on every node, so on a worker
// their paths get "@NAME" appended.
inline std::string unique_path(const msg::Address& address) {
  const std::string root = address.path().substr(0, address.path().find('/'));
  const bool is_common = root == node_name || root == hicache_name || root == "console" || root == "uplink";
  return is_common && is_on_worker(address.process()) ? address.path() + "@" + address.process().node()
                                                      : address.path();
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
inline void report_failure(Outbox& outbox, const msg::Process& process, const std::string& reason) {
  auto failed = msg::about<msg::Failed>(process);
  failed.set_reason(reason);
  if (process.node() != outbox.process().node())
    return outbox.send(roster(outbox.process()), std::move(failed));
  outbox.send(supervisor_of(process), std::move(failed));
}

}  // namespace baton::actors

// Takes admitted requests off the groups that are down, drained or leaving.
//
// A request is moved by telling its room that the group is down. The room then starts a new attempt.
#pragma once

#include "actors/front/admission/reuse.hpp"

namespace baton::actors {

class Draining {
 public:
  // The references are to the admission queue's own members.
  Draining(GroupRegistry& registry, CacheMap& caches, const Grants& grants)
      : registry_(registry), caches_(caches), grants_(grants) {}

  // Counts the group as down, and moves all its requests.
  void drop_group(Context& context, const msg::GroupDown& down);

  // Moves the requests of the nodes that an operator has drained.
  void drain_nodes(Context& context, const msg::Settings& settings) const;

  // Moves the requests of the groups whose nodes are shutting down. Tells a node that its groups may stop
  // once no request needs them, or their time is up.
  void vacate_leaving_groups(Context& context);

  // Only the requests that fit in the groups that stay. The others finish where they are.
  void move_requests_off(Context& context, const msg::Group& group) const;

 private:
  bool is_needed(const msg::Group& group) const;
  bool is_needed_for(const msg::GroupLeaving& reload, const msg::Group& group) const;

  GroupRegistry& registry_;
  CacheMap& caches_;
  const Grants& grants_;
};

}  // namespace baton::actors

// The part of a group's shape that the config alone gives, before the group's node has planned the rest.
#pragma once

#include "config/config.hpp"
#include "messages/supervision.pb.h"

namespace baton::actors {

inline msg::Role role_of(const config::Group& group) {
  if (group.role == config::Role::prefill) return msg::ROLE_PREFILL;
  return group.role == config::Role::decode ? msg::ROLE_DECODE : msg::ROLE_MIXED;
}

inline msg::GroupShape outline_of(const config::Group& group) {
  msg::GroupShape shape;
  shape.set_name(group.name);
  shape.set_node(group.node);
  shape.set_role(role_of(group));
  shape.set_tp(group.tp);
  return shape;
}

}  // namespace baton::actors

// Turns a node's record of one of its groups (msg::GroupEntry) into GroupUp and GroupDown for the
// coordinator.
#pragma once

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

inline const std::string& name_of(const msg::GroupEntry& entry) {
  return entry.group().shape().name();
}

inline void note_loss(msg::GroupEntry& entry, const std::string& reason, Time back_at) {
  entry.set_up(false);
  entry.set_is_replaced(false);
  entry.set_reason(reason);
  entry.set_back_at(back_at.count());
}

inline msg::GroupDown news_of_loss(const msg::GroupEntry& entry, Time now) {
  msg::GroupDown down;
  *down.mutable_group() = entry.group();
  down.set_reason(entry.reason());
  down.set_back_in(entry.back_at() - now.count());
  down.set_is_removed(entry.is_removed() && !entry.has_heir());
  down.set_is_replaced(entry.is_replaced());
  return down;
}

// There is nothing to tell of a group that has neither started nor failed yet.
inline void tell_of(Context& context, const Ref<GroupNews>& to, const msg::GroupEntry& entry) {
  if (entry.up()) {
    msg::GroupUp up;
    *up.mutable_group() = entry.group();
    context.send(to, std::move(up));
  } else if (entry.has_back_at()) {
    context.send(to, news_of_loss(entry, context.now()));
  }
}

}  // namespace baton::actors

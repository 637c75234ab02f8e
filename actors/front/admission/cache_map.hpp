// Which pages each group has on its devices. Leaders report every change, so it is exact but for their
// messages in flight.
#pragma once

#include <map>
#include <string>
#include <unordered_set>

#include "messages/cache_state.pb.h"
#include "messages/group.pb.h"
#include "messages/page_key.hpp"

namespace baton::actors {

class CacheMap {
 public:
  void note_load(const msg::GroupLoad& load);
  void forget(const std::string& group) { groups_.erase(group); }

  // How long a start of `keys` the group has, in pages.
  int match(const std::string& group, msg::PageKeys keys) const;
  // How long a start of those it could go on from.
  int resumable(const msg::GroupShape& group, msg::PageKeys matched) const;

  msg::CacheMapState snapshot() const;
  void restore(const msg::CacheMapState& state);

 private:
  std::map<std::string, std::unordered_set<msg::PageKey>> groups_;
};

}  // namespace baton::actors

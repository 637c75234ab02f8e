// Which pages each group has on its devices. Leaders report every change, so the map is exact except for the
// reports that are still on their way.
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

  // How many of the first `keys` the group has cached.
  int match(const std::string& group, msg::PageKeys keys) const;
  // How many of the matched pages a request could skip. A model with state also needs a state checkpoint
  // there.
  int resumable(const msg::GroupShape& group, msg::PageKeys matched) const;

  msg::CacheMapState snapshot() const;
  void restore(const msg::CacheMapState& state);

 private:
  std::map<std::string, std::unordered_set<msg::PageKey>> groups_;
};

}  // namespace baton::actors

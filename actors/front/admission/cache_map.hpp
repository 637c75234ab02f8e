// Which pages each group has on its devices. Leaders report every change, so the map is exact except for the
// reports that are still on their way.
//
// It is kept by page and not by group, so that matching a prompt takes no time for the groups that have none
// of it. A group is named by its index in the group registry.
#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "messages/page_key.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class CacheMap {
 public:
  void note_load(int group, const msg::GroupLoad& load);
  void forget(int group);

  // For each of the first `groups` groups: how many of the first `keys` it has cached.
  std::vector<int> match(int groups, msg::PageKeys keys) const;
  // How many of the matched pages a request could skip. A model with state also needs a state checkpoint
  // there.
  int resumable(int group, int state_pages, msg::PageKeys matched) const;

  msg::CacheMapState snapshot() const;
  void restore(const msg::CacheMapState& state);

 private:
  // A group between two calls of forget(). Forgetting only marks the holder, since finding its pages would
  // take a pass over those of all groups.
  struct Holder {
    int group = -1;  // -1 once it is forgotten.
    std::size_t pages = 0;
  };

  int holder_for(int group);
  void add(int holder, msg::PageKeys keys);
  void remove_forgotten();

  // Each page's holders. A new coordinator inserts every cached page of the cluster, so the map is a flat
  // one.
  boost::unordered_flat_map<msg::PageKey, boost::container::small_vector<int, 2>, std::hash<msg::PageKey>>
      pages_;
  std::vector<Holder> holders_;
  std::vector<int> current_;  // Each group's holder, or -1.
  std::size_t forgotten_pages_ = 0;
};

}  // namespace baton::actors

// An LRU list of small integers, such as page or slot numbers. The coldest item is the least recently used.
// Every call takes constant time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

namespace baton::actors {

class LruList {
 public:
  int size() const { return size_; }

  std::optional<int> coldest() const { return warmer_than(ends); }
  std::optional<int> warmer_than(int item) const {
    const int warmer = links_[item + 1].warmer;
    return warmer == ends ? std::nullopt : std::optional(warmer);
  }

  // Each of these three takes an item that is not in the list.
  void add_warmest(int item) { add_just_colder(item, ends); }
  void add_coldest(int item) { add_just_colder(item, links_of(ends).warmer); }
  void add_just_colder(int item, int warmer) {
    links_.resize(std::max<std::size_t>(links_.size(), item + 2));
    const int colder = links_of(warmer).colder;
    links_of(item) = {.colder = colder, .warmer = warmer};
    links_of(colder).warmer = item;
    links_of(warmer).colder = item;
    size_ += 1;
  }

  void remove(int item) {
    const Links links = links_of(item);
    links_of(links.colder).warmer = links.warmer;
    links_of(links.warmer).colder = links.colder;
    size_ -= 1;
  }

 private:
  // The list is a ring, and this sentinel stands between the warmest item and the coldest.
  static constexpr int ends = -1;

  struct Links {
    int colder = ends;
    int warmer = ends;
  };

  Links& links_of(int item) { return links_[item + 1]; }

  std::vector<Links> links_{Links{}};
  int size_ = 0;
};

}  // namespace baton::actors

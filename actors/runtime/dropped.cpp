#include "actors/runtime/dropped.hpp"

#include <spdlog/spdlog.h>

#include <map>
#include <mutex>

namespace baton::actors {
namespace {

struct Drops {
  struct OfType {
    std::int64_t count = 0;
    std::int64_t next_logged = 1;
  };

  std::mutex mutex;
  std::map<std::string, OfType> by_type;
  std::int64_t total = 0;
};

Drops& drops_of_process() {
  static Drops drops;
  return drops;
}

}  // namespace

void note_dropped(const std::string& type, const std::string& path) {
  constexpr std::size_t most_types = 256;  // Any further types share one count.
  constexpr std::size_t longest_name = 80;
  Drops& drops = drops_of_process();
  const std::scoped_lock lock(drops.mutex);
  drops.total += 1;
  const std::string name = type.substr(0, longest_name);
  const bool has_own_count = drops.by_type.size() < most_types || drops.by_type.contains(name);
  Drops::OfType& of_type = drops.by_type[has_own_count ? name : ""];
  if (++of_type.count < of_type.next_logged) return;
  of_type.next_logged *= 10;
  spdlog::warn("dropped a message that {:?} cannot take, of type {:?} ({} so far)",
               path.substr(0, longest_name), name, of_type.count);
}

std::int64_t dropped_messages() {
  Drops& drops = drops_of_process();
  const std::scoped_lock lock(drops.mutex);
  return drops.total;
}

}  // namespace baton::actors

#include "actors/node/supervisor/regrouping.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

using GroupShapes = std::vector<msg::GroupShape>;

bool has_shape(const auto& shapes, const msg::GroupShape& shape) {
  return std::ranges::any_of(shapes, [&](const msg::GroupShape& each) {
    return each.name() == shape.name() && each.generation() == shape.generation();
  });
}

std::vector<msg::GroupChange> all_changes(const GroupShapes& running, const msg::Lineup& lineup) {
  std::vector<msg::GroupChange> changes;
  for (const msg::GroupShape& wanted : lineup.groups()) {
    if (has_shape(running, wanted)) continue;
    const auto old = std::ranges::find(running, wanted.name(), &msg::GroupShape::name);
    *changes.emplace_back().mutable_to() = wanted;
    if (old != running.end()) *changes.back().mutable_from() = *old;
  }
  for (const msg::GroupShape& old : running) {
    if (std::ranges::count(lineup.groups(), old.name(), &msg::GroupShape::name) == 0)
      *changes.emplace_back().mutable_from() = old;
  }
  return changes;
}

bool has_memory_for(const msg::GroupChange& change, const GroupShapes& running, const msg::Lineup& lineup) {
  for (int device = 0; device < lineup.memory_bytes_size(); ++device) {
    const auto bytes_of = [device](const msg::GroupShape& shape) {
      return device < shape.memory_bytes_size() ? shape.memory_bytes(device) : 0;
    };
    double bytes = bytes_of(change.to()) - bytes_of(change.from());
    if (bytes <= 0) continue;
    for (const msg::GroupShape& shape : running) bytes += bytes_of(shape);
    if (bytes > lineup.memory_bytes(device)) return false;
  }
  return true;
}

// Whether the node would be left with no group that does what this one does.
bool ends_a_role(const msg::GroupChange& change, const GroupShapes& running) {
  const auto stands_in = [&](const msg::GroupShape& other) {
    return other.role() == change.from().role() || other.role() == msg::ROLE_MIXED;
  };
  if (!change.has_from() || (change.has_to() && stands_in(change.to()))) return false;
  return std::ranges::none_of(running, [&](const msg::GroupShape& other) {
    return other.name() != change.from().name() && stands_in(other);
  });
}

}  // namespace

std::optional<msg::GroupChange> next_change(const GroupShapes& running, const msg::Lineup& lineup) {
  const std::vector<msg::GroupChange> changes = all_changes(running, lineup);
  if (changes.empty()) return std::nullopt;
  msg::GroupChange next = std::ranges::min(changes, {}, [&](const msg::GroupChange& change) {
    const bool fits = has_memory_for(change, running, lineup);
    return std::tuple(!fits, change.has_from() == fits, ends_a_role(change, running), !change.has_to());
  });
  const auto waiting = std::ranges::find_if(
      changes, [&](const msg::GroupChange& change) { return !has_memory_for(change, running, lineup); });
  // Two groups may each need memory that the other has. One then stops, and is added again later.
  if (next.has_from() && !has_memory_for(next, running, lineup)) {
    next.mutable_heir()->Swap(next.mutable_to());
    next.clear_to();
  } else if (!next.has_to() && waiting != changes.end()) {
    *next.mutable_heir() = waiting->to();
  }
  return next;
}

std::optional<msg::GroupChange> next_return(const GroupShapes& running,
                                            const std::vector<msg::GroupChange>& removals,
                                            const msg::Lineup& lineup) {
  std::optional<msg::GroupChange> next;
  for (const msg::GroupChange& removal : removals) {
    const bool is_back = std::ranges::count(running, removal.from().name(), &msg::GroupShape::name) > 0;
    msg::GroupChange change;
    *change.mutable_to() = removal.from();
    change.set_is_undoing(true);
    if (is_back || has_shape(running, removal.heir()) || !has_memory_for(change, running, lineup)) continue;
    if (!next || ends_a_role(removal, running)) next = std::move(change);
  }
  return next;
}

bool asks_for(const msg::Lineup& lineup, const msg::GroupShape& shape) {
  return has_shape(lineup.groups(), shape);
}

}  // namespace baton::actors

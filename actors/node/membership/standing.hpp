// Helpers for a worker node's status in the roster: absent, joined, leaving, left, lost or refused.
#pragma once

#include <fmt/core.h>

#include <string>

#include "actors/protocol/ending.hpp"
#include "messages/vitals.pb.h"

namespace baton::actors {

using Standing = msg::RosterVitals::Worker;

inline bool is_in_session(const Standing& worker) {
  return worker.standing() == msg::RosterVitals::JOINED || worker.standing() == msg::RosterVitals::LEAVING;
}

// Whether the worker should be in the cluster and is not. A worker that left in an orderly way is not missed.
inline bool is_missed(const Standing& worker) {
  return !is_in_session(worker) && worker.standing() != msg::RosterVitals::LEFT;
}

inline std::string standing_name(const Standing& worker) {
  return plain_name(msg::RosterVitals::Standing_Name(worker.standing()));
}

inline std::string describe(const Standing& worker) {
  switch (worker.standing()) {
    case msg::RosterVitals::ABSENT:
      return fmt::format("node {} has not joined", worker.name());
    case msg::RosterVitals::JOINED:
      return fmt::format("node {} has joined", worker.name());
    case msg::RosterVitals::LEAVING:
      return fmt::format("node {} is leaving", worker.name());
    case msg::RosterVitals::LEFT:
      return fmt::format("node {} has left", worker.name());
    default:
      return fmt::format("node {} was {}: {}", worker.name(), standing_name(worker), worker.reason());
  }
}

}  // namespace baton::actors

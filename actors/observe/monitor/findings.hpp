// `why`: what holds a cluster up, from one survey of it. Nothing else goes in, so it works the same on a
// replayed moment.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "messages/console.pb.h"

namespace baton::monitor {

// docs/operations.md has a section for each.
inline constexpr std::array causes{"frozen",       "crash_loop",   "restarting",      "drained",
                                   "slow_rank",    "slow_handoff", "slow_storage",    "prefill_overload",
                                   "decode_pages", "decode_slots", "clients_give_up", "node_down",
                                   "nan"};

struct Finding {
  std::string cause;
  std::vector<std::string> actors;  // The paths of those that hold things up.
  std::string what;
  std::string advice;
};

struct Diagnosis {
  std::vector<Finding> findings;  // The deepest cause first. None if nothing is wrong.
  std::string load;               // In a sentence.
  std::string cache_advice;       // Whether more host cache would help. Empty without prompts to judge by.
  std::string numerics;           // Empty while same bits holds across all groups.
};

Diagnosis diagnose(const msg::Survey& survey);

std::string to_text(const Diagnosis& diagnosis);

}  // namespace baton::monitor

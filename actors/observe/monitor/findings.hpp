// The diagnosis behind `why`: what is holding the cluster up. Its only input is one survey, so it works the
// same on a replayed trace.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "messages/console.pb.h"

namespace baton::monitor {

// docs/operations.md has a section for each cause.
inline constexpr std::array causes{"frozen",       "crash_loop",       "restarting",      "drained",
                                   "slow_rank",    "slow_handoff",     "slow_storage",    "prefill_overload",
                                   "decode_pages", "decode_slots",     "clients_give_up", "node_down",
                                   "nan",          "gateway_overload", "front_memory",    "front_saturated",
                                   "slow_clients", "failed_requests",  "long_wait",       "wrong_bits",
                                   "election",     "tenant_flood",     "tenant_limit"};

struct Finding {
  std::string cause;
  std::vector<std::string> actors;  // The paths of the actors that hold things up, or the tenants.
  std::string what;
  std::string advice;
};

struct Diagnosis {
  std::vector<Finding> findings;  // The root cause first. Empty if nothing is wrong.
  std::string load;               // The current load, in a sentence.
  // Whether more host cache would help. Empty if there were no prompts to judge by.
  std::string cache_advice;
  std::string numerics;  // Empty while same bits holds across all groups.
  // Where the config or the program on disk is not the one that runs, and reloads that are not complete.
  std::vector<std::string> files;
};

Diagnosis diagnose(const msg::Survey& survey);

std::string to_text(const Diagnosis& diagnosis);

}  // namespace baton::monitor

// Predicts how long a request will wait until its prefill starts, from the costs that the groups measure.
// The wait is the longer of two: for prefill to get through the prompts ahead, and for decode to have
// capacity.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <queue>
#include <span>
#include <vector>

#include "actors/front/admission/group_selection.hpp"

namespace baton::actors {

// How many tokens an answer is expected to take. `typical_answer` is the mean length of recent answers. One
// that may end early counts as twice that, or as its limit if that is less.
inline double expected_answer(int max_new_tokens, bool runs_to_limit, double typical_answer) {
  return runs_to_limit ? max_new_tokens : std::min<double>(max_new_tokens, 2 * typical_answer);
}

class Forecast {
 public:
  // The groups must outlive the forecast. `longest_pass` is as in Constraints.
  Forecast(std::span<const Capacity> groups, double typical_answer, double longest_pass);

  // For a request that joins the queue behind all that were added.
  Duration wait_for(Need need) const;
  // The time of its own prefill.
  Duration prefill_time(Need need) const;
  void add(Need need);

 private:
  // A sequence that will leave a decode group.
  struct Departure {
    double seconds = 0;
    int pages = 0;

    bool operator>(const Departure& other) const { return seconds > other.seconds; }
  };

  // All the decode groups as one, at some moment to come.
  struct DecodeCapacity {
    double seconds = 0;
    std::int64_t free_pages = 0;
    int free_slots = 0;
    std::priority_queue<Departure, std::vector<Departure>, std::greater<>> departures;

    bool fits(int pages) const { return free_slots > 0 && free_pages >= pages; }
    void wait_until_it_fits(int pages);
  };

  // A group that prefills, with the prompts that it has and those that it is expected to get.
  struct PrefillGroup {
    const Capacity* capacity = nullptr;
    // For each bit width: the time of all the prompts whose length has at most that many bits.
    std::array<double, 32> seconds_up_to{};
    std::array<float, 32> due_seconds_up_to{};  // The same for the prompts that are due.

    void add_prompt(int tokens, int end, bool is_due);
    double wait_for(const Need& need, double longest_pass) const;
  };

  // Where and when a prompt would start. If no group prefills: nowhere, at once.
  struct Start {
    int group = -1;
    double wait = 0;
    double prefill = 0;
  };

  // Adds the sequences that decode now. That takes a pass over all of them, so it waits until decode is full.
  void list_departures() const;
  Start earliest_start(const Need& need) const;
  double decode_wait(int pages) const;
  double decode_seconds(int max_new_tokens, bool runs_to_limit) const;
  int decode_pages(Need need) const;

  std::span<const Capacity> groups_;
  double typical_answer_;
  double longest_pass_;
  double token_gap_seconds_ = 0;
  const msg::GroupShape* decode_shape_ = nullptr;
  std::vector<PrefillGroup> prefill_;
  mutable DecodeCapacity decode_;
  mutable bool has_departures_ = false;
};

}  // namespace baton::actors

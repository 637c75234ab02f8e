// Predicts how long a request will wait until its prefill starts, from the rates that the groups measure.
// The wait is the longer of two: for prefill to get through the prompts ahead, and for decode to have
// capacity.
#pragma once

#include <array>
#include <cstdint>
#include <queue>
#include <span>
#include <vector>

#include "actors/front/admission/group_selection.hpp"

namespace baton::actors {

class Forecast {
 public:
  // `typical_answer` is in tokens. Most answers end far short of their limit.
  Forecast(std::span<const Capacity> groups, double typical_answer);

  // For a request that joins the queue behind all that were added.
  Duration wait_for(Need need) const;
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

  void add_prompt(int tokens);
  double prefill_wait(int prompt_tokens) const;
  double decode_wait(int pages) const;
  double seconds_to_serve(Need need) const;
  int decode_pages(Need need) const;

  double typical_answer_;
  double prefill_rate_ = 0;  // Tokens a second, of all the groups together.
  double step_seconds_ = 0;
  int chunk_tokens_ = 0;
  const msg::GroupShape* decode_shape_ = nullptr;
  std::array<std::int64_t, 33>
      prompt_tokens_{};  // The tokens of the prompts ahead, by the bit width of their length.
  DecodeCapacity decode_;
};

}  // namespace baton::actors

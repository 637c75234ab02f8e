// The statistics of a run, computed from its records. Times are in seconds.
#pragma once

#include <cstdint>
#include <vector>

#include "actors/cli/bench/result.hpp"

namespace baton::bench {

// By nearest rank, so each is a time that was measured.
struct Percentiles {
  std::size_t count = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
};

// The tries whose asked prompt length is from a power of two to just under the next.
struct LengthBucket {
  int least = 0;
  int most = 0;
  int tries = 0;
  Percentiles refusal;
};

struct Second {
  int sent = 0;
  int open = 0;  // At the end of this second.
  ByOutcome<int> ended;
  std::int64_t output_tokens = 0;  // Of the tries that completed in this second.
  Percentiles ttft;                // Of the tries that were planned in this second.
};

struct Summary {
  int requests = 0;  // Turns, however many tries each took.
  ByOutcome<int> tries;

  // Of completed tries only.
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t output_tokens = 0;
  int estimated_usages = 0;
  double requests_per_second = 0;
  double prompt_tokens_per_second = 0;
  double output_tokens_per_second = 0;

  Percentiles ttft;
  Percentiles ttft_with_retries;  // From the first try, for the requests that completed.
  Percentiles inter_token;
  Percentiles total;
  Percentiles refusal;
  Percentiles lateness;  // How late the load generator itself sent its requests.

  std::vector<LengthBucket> lengths;
  std::vector<Second> timeline;
};

Summary summarize(const Result& result);

}  // namespace baton::bench

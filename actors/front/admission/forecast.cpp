#include "actors/front/admission/forecast.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

int length_class(int tokens) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(tokens)));
}

}  // namespace

Forecast::Forecast(std::span<const Capacity> groups, double typical_answer)
    : typical_answer_(typical_answer) {
  for (const Capacity& group : groups) {
    if (group.prefills()) {
      prefill_rate_ += group.load->prefill_rate();
      chunk_tokens_ = std::max(chunk_tokens_, group.shape().chunk_tokens());
      prompt_tokens_[0] += group.load->prompt_tokens_in_flight();  // Ahead of any prompt, however short.
      for (const msg::SequenceLoad* sequence : group.sequences) add_prompt(sequence->prompt_left());
    }
    if (group.decodes()) step_seconds_ = std::max(step_seconds_, group.load->step_seconds());
  }
  for (const Capacity& group : groups) {
    if (!group.decodes()) continue;
    decode_shape_ = &group.shape();
    decode_.free_pages += group.free_pages;
    decode_.free_slots += group.free_slots();
    for (const msg::SequenceLoad* sequence : group.sequences) {
      const Need left{sequence->prompt_left(), sequence->output_left(), sequence->runs_to_limit()};
      decode_.departures.push({seconds_to_serve(left), sequence->pages()});
    }
  }
}

Duration Forecast::wait_for(Need need) const {
  const double seconds = std::max(prefill_wait(need.prefill_tokens()), decode_wait(decode_pages(need)));
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

void Forecast::add(Need need) {
  const int pages = decode_pages(need);
  decode_.wait_until_it_fits(pages);
  decode_.free_pages -= pages;
  decode_.free_slots -= 1;
  const double start = std::max(decode_.seconds, prefill_wait(need.prefill_tokens()));
  decode_.departures.push({start + seconds_to_serve(need), pages});
  add_prompt(need.prefill_tokens());
}

void Forecast::DecodeCapacity::wait_until_it_fits(int pages) {
  for (; !fits(pages) && !departures.empty(); departures.pop()) {
    seconds = std::max(seconds, departures.top().seconds);
    free_pages += departures.top().pages;
    free_slots += 1;
  }
}

void Forecast::add_prompt(int tokens) {
  prompt_tokens_[length_class(tokens)] += tokens;
}

// A prompt does not wait for much longer prompts, but those take half of each step for as long as they last.
double Forecast::prefill_wait(int prompt_tokens) const {
  if (prefill_rate_ == 0) return 0;
  const int longest_ahead = std::max(much_longer * prompt_tokens, chunk_tokens_);
  const auto* const split = prompt_tokens_.begin() + length_class(longest_ahead) + 1;
  const std::int64_t ahead = std::accumulate(prompt_tokens_.begin(), split, std::int64_t{0});
  const std::int64_t beside = std::accumulate(split, prompt_tokens_.end(), std::int64_t{0});
  return static_cast<double>(ahead + std::min(ahead, beside)) / prefill_rate_;
}

double Forecast::decode_wait(int pages) const {
  if (decode_.fits(pages)) return decode_.seconds;
  DecodeCapacity later = decode_;
  later.wait_until_it_fits(pages);
  return later.seconds;
}

// An answer that may end early counts as twice the typical one, or as its max_new_tokens if that is less.
double Forecast::seconds_to_serve(Need need) const {
  const double prefill = prefill_rate_ == 0 ? 0 : need.prefill_tokens() / prefill_rate_;
  const double limit = need.max_new_tokens;
  const double steps = need.runs_to_limit ? limit : std::min(limit, 2 * typical_answer_);
  return prefill + steps * step_seconds_;
}

int Forecast::decode_pages(Need need) const {
  if (decode_shape_ == nullptr) return 0;
  return pages_at_start(*decode_shape_, need.prompt_tokens, need.max_new_tokens) - need.reuse.shared_pages;
}

}  // namespace baton::actors

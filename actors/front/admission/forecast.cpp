#include "actors/front/admission/forecast.hpp"

#include <algorithm>
#include <bit>

#include "actors/protocol/reservation.hpp"

namespace baton::actors {
namespace {

int length_class(int tokens) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(tokens)));
}

}  // namespace

Forecast::Forecast(std::span<const Capacity> groups, double typical_answer, double longest_pass)
    : groups_(groups), typical_answer_(typical_answer), longest_pass_(longest_pass) {
  prefill_.reserve(groups.size());
  for (const Capacity& group : groups) {
    if (group.decodes()) token_gap_seconds_ = std::max(token_gap_seconds_, group.token_gap_seconds());
    if (!group.prefills()) continue;
    PrefillGroup& prefills = prefill_.emplace_back(PrefillGroup{&group});
    for (const msg::SequenceLoad* sequence : group.sequences) {
      if (sequence->prompt_left() > 0)
        prefills.add_prompt(sequence->prompt_left(), sequence->prompt_tokens(), sequence->is_due());
    }
  }
  for (const Capacity& group : groups) {
    if (!group.decodes()) continue;
    decode_shape_ = &group.shape();
    decode_.free_pages += group.free_pages;
    decode_.free_slots += group.free_slots();
  }
}

void Forecast::list_departures() const {
  if (std::exchange(has_departures_, true)) return;
  for (const Capacity& group : groups_) {
    if (!group.decodes()) continue;
    for (const msg::SequenceLoad* sequence : group.sequences) {
      const double seconds = group.seconds_for(sequence->prompt_left(), sequence->prompt_tokens()) +
                             decode_seconds(sequence->output_left(), sequence->runs_to_limit());
      // A paused sequence is preempted as soon as a request waits for what it holds.
      decode_.departures.push({sequence->is_paused() ? 0 : seconds, sequence->pages()});
    }
  }
}

Duration Forecast::wait_for(Need need) const {
  const double for_decode = need.may_displace ? 0 : decode_wait(decode_pages(need));
  return from_seconds(std::max(earliest_start(need).wait, for_decode));
}

Duration Forecast::prefill_time(Need need) const {
  return from_seconds(earliest_start(need).prefill);
}

void Forecast::add(Need need) {
  const int pages = decode_pages(need);
  if (!decode_.fits(pages)) list_departures();
  decode_.wait_until_it_fits(pages);
  decode_.free_pages -= pages;
  decode_.free_slots -= 1;
  const Start start = earliest_start(need);
  const double first_token = std::max(decode_.seconds, start.wait) + start.prefill;
  decode_.departures.push({first_token + decode_seconds(need.max_new_tokens, need.runs_to_limit), pages});
  if (start.group >= 0)
    prefill_[start.group].add_prompt(need.prefill_tokens(), need.prompt_tokens, need.is_due);
}

void Forecast::DecodeCapacity::wait_until_it_fits(int pages) {
  for (; !fits(pages) && !departures.empty(); departures.pop()) {
    seconds = std::max(seconds, departures.top().seconds);
    free_pages += departures.top().pages;
    free_slots += 1;
  }
}

void Forecast::PrefillGroup::add_prompt(int tokens, int end, bool is_due) {
  const double seconds = capacity->seconds_for(tokens, end);
  for (double& sum : std::span(seconds_up_to).subspan(length_class(tokens))) sum += seconds;
  if (!is_due) return;
  for (float& sum : std::span(due_seconds_up_to).subspan(length_class(tokens)))
    sum += static_cast<float>(seconds);
}

// A prompt does not wait for much longer prompts, but those take half of each step for as long as they last.
double Forecast::PrefillGroup::wait_for(const Need& need, double longest_pass) const {
  const int longest = length_class(longest_prompt_ahead(*capacity, need, longest_pass));
  const double ahead = need.is_due ? due_seconds_up_to[longest] : seconds_up_to[longest];
  return capacity->load->seconds_in_flight() + ahead + std::min(ahead, seconds_up_to.back() - ahead);
}

// A prompt is not split between groups, so one long prompt delays only the group that has it.
Forecast::Start Forecast::earliest_start(const Need& need) const {
  Start best;
  for (int group = 0; group < std::ssize(prefill_); ++group) {
    const double wait = prefill_[group].wait_for(need, longest_pass_);
    if (group == 0 || wait < best.wait) best = {group, wait};
    if (wait == 0) break;
  }
  if (best.group >= 0)
    best.prefill = prefill_[best.group].capacity->seconds_for(need.prefill_tokens(), need.prompt_tokens);
  return best;
}

double Forecast::decode_wait(int pages) const {
  if (decode_.fits(pages)) return decode_.seconds;
  list_departures();
  DecodeCapacity later = decode_;
  later.wait_until_it_fits(pages);
  return later.seconds;
}

double Forecast::decode_seconds(int max_new_tokens, bool runs_to_limit) const {
  return expected_answer(max_new_tokens, runs_to_limit, typical_answer_) * token_gap_seconds_;
}

int Forecast::decode_pages(Need need) const {
  if (decode_shape_ == nullptr) return 0;
  return pages_at_start(*decode_shape_, need.prompt_tokens, need.max_new_tokens) - need.reuse.shared_pages;
}

}  // namespace baton::actors

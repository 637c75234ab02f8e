#include "actors/front/gateway/api/flow_control.hpp"

#include <fmt/core.h>

namespace baton::http {
namespace {

// The lease changes in steps of this size, and not with every token.
constexpr std::size_t lease_step = 16 << 10;
// What has been rendered is copied into an event or the document, and from there to the connection.
constexpr std::size_t copies_of_rendered = 3;

}  // namespace

void FlowControl::update() {
  // Only a stream's client can be behind.
  const std::size_t unsent = responder_.is_streamed() ? batch_.unsent_bytes() : 0;
  const std::size_t kept = batch_.unsent_bytes() - unsent + batch_.generated_bytes() +
                           copies_of_rendered * responder_.rendered_bytes();
  const std::size_t bytes = ((unsent + kept) / lease_step + 1) * lease_step;
  const bool is_tight = !lease_.budget().has(0, Use::large_answer);
  const bool fits = lease_.try_resize(bytes, Use::large_answer);
  lease_.resize(bytes);
  if (batch_.failure()) return;

  if (const std::size_t most = lease_.budget().limit() / 4; kept > most) {
    return fail({.outcome = Outcome::too_large,
                 .reason = fmt::format(
                     "The response takes more than {} MiB, a quarter of max_request_memory. Stream it "
                     "in increments, or ask for fewer tokens or logprobs.",
                     most >> 20)},
                CancelCause::too_large);
  }
  if (!fits && kept > limits_.unsent_bytes) {
    return fail(
        {.outcome = Outcome::overloaded, .reason = "other requests hold the memory that the response needs"},
        CancelCause::out_of_memory);
  }

  const std::size_t most_unsent = is_tight || !fits ? limits_.unsent_bytes / 16 : limits_.unsent_bytes;
  set_paused(unsent > (paused_since_ ? most_unsent / 2 : most_unsent) && batch_.has_more_to_generate());
  if (paused_since_ && paused_before_ + (Clock::now() - *paused_since_) > limits_.pause_time) {
    fail({.outcome = Outcome::slow_reader,
          .reason = fmt::format("The stream was read too slowly: it has been paused for {} s in all.",
                                std::chrono::duration<double>(limits_.pause_time).count())},
         CancelCause::slow_reader);
  }
}

void FlowControl::fail(Ending ending, CancelCause cause) {
  batch_.fail(std::move(ending), cause);
  responder_.skip_the_rest();
}

void FlowControl::set_paused(bool is_paused) {
  if (is_paused == paused_since_.has_value()) return;
  if (paused_since_) paused_before_ += Clock::now() - *paused_since_;
  paused_since_ = is_paused ? std::optional(Clock::now()) : std::nullopt;
  batch_.set_paused(is_paused);
}

}  // namespace baton::http

#include "actors/sim/why_checker.hpp"

#include <fmt/core.h>

#include "actors/protocol/ending.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

using Noted = Accepts<msg::Submit, msg::Progress, msg::Token, msg::Ended, msg::TurnedAway, msg::Describe>;

// The bounds that docs/operations.md states. `why` counts in whole seconds, so its 10 s are at least 9.
constexpr Duration remembered_for = 9s;
constexpr Duration longest_unexplained_wait = 5s;
constexpr Duration longest_unexplained_patience = 1s;

}  // namespace

WhyChecker::WhyChecker(World& world, Machine& machine) : clock_(world.clock()), machine_(machine) {
  const Ref<Accepts<msg::Survey>> desk(machine.node_process().id, "why");
  outbox_ = world.outbox(desk.address);
  world.attach(desk, *this);
  world.observe(*this);
}

void WhyChecker::ask() {
  if (std::exchange(is_asking_, true)) return;
  answer_.reset();
  outbox_->send(console(outbox_->process()), msg::TakeSurvey());
}

void WhyChecker::on(const msg::Survey& survey) {
  is_asking_ = false;
  answer_ = monitor::diagnose(survey);
  if (to_explain_.empty()) return;
  demand(!answer_->findings.empty(), "`why` named no cause, though {}", to_explain_);
  explanations_ += 1;
}

void WhyChecker::on_message(const msg::Address& from, const msg::Address& to, const Message& message) {
  const bool begins_survey =
      message.GetDescriptor() == msg::Describe::descriptor() && to == node(outbox_->process()).address;
  if (begins_survey && from.process() == to.process()) to_explain_.clear();
  if (to.path() != "front/gateway") return;
  if (std::exchange(front_, machine_.front()) != machine_.front()) {
    open_.clear();
    last_trouble_.reset();
  }
  Noted::dispatch(message, [&](const auto& typed) { note(typed); });
}

void WhyChecker::note(const msg::Submit& submit) {
  open_[submit.request()] = {clock_.now() - Duration(submit.age()), running_time()};
}

void WhyChecker::note(const msg::Progress& progress) {
  open_.at(progress.request()).progress_at = running_time();
}

void WhyChecker::note(const msg::Token& token) {
  Open& request = open_.at(token.attempt().request());
  request.progress_at = running_time();
  request.has_token = true;
}

void WhyChecker::note(const msg::Ended& ended) {
  const Open request = open_.extract(ended.request()).mapped();
  note_ending(ended.ending().cause(), request.has_token ? 0s : clock_.now() - request.arrived_at);
}

void WhyChecker::note(const msg::TurnedAway& turned_away) {
  note_ending(turned_away.cause(), Duration(turned_away.age()));
}

void WhyChecker::note(const msg::Describe&) {
  if (last_trouble_ && clock_.now() - last_trouble_->at < remembered_for) to_explain_ = last_trouble_->what;
  for (const auto& [number, request] : open_) {
    if (running_time() - request.progress_at > longest_unexplained_wait)
      to_explain_ = fmt::format("request {} had made no progress for long", number);
  }
  if (front_->tokenizer.longest_stay() > longest_unexplained_wait)
    to_explain_ = "a request had waited long to be tokenized";
}

void WhyChecker::note_ending(msg::Cause cause, Duration wait_with_no_token) {
  if (cause == msg::CAUSE_END_TOKEN || cause == msg::CAUSE_LENGTH || cause == msg::CAUSE_DEFERRED) return;
  const bool client_left = cause == msg::CAUSE_HANG_UP || cause == msg::CAUSE_DEADLINE;
  if (client_left && wait_with_no_token <= longest_unexplained_patience) return;
  last_trouble_ = {clock_.now(), "a request had ended for the cause " + cause_name(cause)};
}

}  // namespace baton::sim

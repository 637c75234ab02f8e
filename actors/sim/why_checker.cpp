#include "actors/sim/why_checker.hpp"

#include <fmt/core.h>

#include "actors/protocol/ending.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

using NotedAtGateway = Accepts<msg::Submit, msg::Progress, msg::TurnedAway, msg::Describe>;
using NotedAtEdge = Accepts<msg::Tokens, msg::Ended>;

// The bounds that docs/operations.md states. `why` counts in whole seconds, so its 10 s are at least 9.
constexpr Duration remembered_for = 9s;
constexpr Duration longest_unexplained_wait = 5s;
constexpr Duration longest_unexplained_patience = 1s;

}  // namespace

WhyChecker::WhyChecker(World& world, Site& site) : clock_(world.clock()), site_(site), desk_(world, "why") {
  world.observe(*this);
}

void WhyChecker::ask() {
  if (std::exchange(asked_, &site_.first_machine()) == &site_.first_machine()) return;
  answer_.reset();
  to_explain_.clear();
  desk_.ask(*asked_, [this](const msg::Survey& survey) { check(survey); });
}

void WhyChecker::check(const msg::Survey& survey) {
  asked_ = nullptr;
  answer_ = monitor::diagnose(survey);
  if (to_explain_.empty()) return;
  demand(!answer_->findings.empty(), "`why` named no cause, though {}", to_explain_);
  explanations_ += 1;
}

void WhyChecker::on_message(const msg::Address& from, const msg::Address& to, const Message& message) {
  Machine& machine = site_.first_machine();
  if (to.process().boot() != machine.node_process().id.boot()) return;
  const bool begins_survey = message.GetDescriptor() == msg::Describe::descriptor() && to.path() == node_name;
  if (begins_survey && from.process() == to.process()) to_explain_.clear();
  if (to.process().name() != front_name) return;
  if (std::exchange(front_, machine.front()) != machine.front()) {
    open_.clear();
    last_trouble_.reset();
  }
  const auto note_typed = [&](const auto& typed) { note(typed); };
  if (to.path() == "front/gateway") NotedAtGateway::dispatch(message, note_typed);
  if (to.path() == "front/gateway/http") NotedAtEdge::dispatch(message, note_typed);
}

void WhyChecker::note(const msg::Submit& submit) {
  if (!submit.has_recheck())
    open_[submit.request()] = {clock_.now() - Duration(submit.age()), running_time()};
}

void WhyChecker::note(const msg::Progress& progress) {
  if (open_.contains(progress.request())) open_.at(progress.request()).progress_at = running_time();
}

void WhyChecker::note(const msg::Tokens& tokens) {
  for (const msg::Token& token : tokens.tokens()) {
    Open& request = open_.at(token.attempt().request());
    request.progress_at = running_time();
    request.has_token = true;
  }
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

#include "actors/observe/console/survey_relay.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

// A console that is busy with one survey begins the next after that, and each takes a second at most.
constexpr Duration relay_patience = std::chrono::milliseconds(2300);

}  // namespace

void SurveyRelay::on(Context& context, const msg::Parted&) {
  state_.clear_joined_node();
  give_up_until(context, Time::max());
}

void SurveyRelay::on(Context& context, const msg::TakeSurvey& take) {
  Question& question = *state_.add_questions();
  *question.mutable_asker() = context.sender();
  *question.mutable_take() = take;
  if (state_.has_joined_node()) question.set_give_up_at((context.now() + relay_patience).count());
  ask(context, question, state_.has_joined_node() ? state_.joined_node() : context.process());
  give_up_until(context, context.now());
}

void SurveyRelay::on(Context& context, const msg::Survey& survey) {
  const auto question = std::ranges::find(state_.questions(), survey.tag(), &Question::number);
  if (question == state_.questions().end()) return;
  msg::Survey answer = survey;
  answer.set_tag(question->take().tag());
  context.send(Ref<Accepts<msg::Survey>>(question->asker()), std::move(answer));
  state_.mutable_questions()->erase(question);
}

void SurveyRelay::on(Context& context, const msg::Alarm&) {
  give_up_until(context, context.now());
}

void SurveyRelay::ask(Context& context, Question& question, const msg::Process& node) {
  state_.set_asked(state_.asked() + 1);
  question.set_number(state_.asked());
  msg::TakeSurvey take = question.take();
  take.set_tag(question.number());
  context.send(console(node), std::move(take));
}

void SurveyRelay::give_up_until(Context& context, Time time) {
  std::optional<Time> next;
  for (Question& question : *state_.mutable_questions()) {
    if (!question.has_give_up_at()) continue;
    if (Time(question.give_up_at()) > time) {
      next = earlier_of(next, Time(question.give_up_at()));
      continue;
    }
    question.clear_give_up_at();
    ask(context, question, context.process());
  }
  context.set_alarm(next);
}

}  // namespace baton::actors

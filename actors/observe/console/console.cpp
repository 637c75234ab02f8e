#include "actors/observe/console/console.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

constexpr Duration patience = std::chrono::seconds(1);
// A worker's timeout is shorter, so that its survey still reaches the node that coordinates in time when a
// rank is frozen.
constexpr Duration workers_patience = std::chrono::milliseconds(700);

msg::Child in_process_of(const msg::Child& parent, msg::Child child) {
  *child.mutable_address()->mutable_process() = parent.address().process();
  child.set_pid(parent.pid());
  child.set_restarts(parent.restarts());
  return child;
}

}  // namespace

// Whoever asks during a survey waits for the next survey, or the answer could be older than the question.
void Console::on(Context& context, const msg::TakeSurvey& take) {
  state_.mutable_next_inspect()->MergeFrom(take.inspect());
  msg::ConsoleState::Asker& asker = *state_.add_next_askers();
  *asker.mutable_address() = context.sender();
  asker.set_tag(take.tag());
  if (state_.askers().empty()) begin_survey(context);
}

void Console::on(Context& context, const msg::Description& description) {
  if (description.survey() != state_.survey() || state_.askers().empty()) return;
  int position = position_of(context.sender());
  msg::SurveyedActor* asked = state_.mutable_found()->mutable_actors(position);
  *asked->mutable_summary() = description.summary();
  asked->mutable_summary()->clear_children();
  *asked->mutable_traffic() = description.traffic();
  asked->set_state_type(description.state_type());
  asked->set_state(description.state());

  const msg::Child parent = asked->child();
  for (const msg::Child& child : description.summary().children()) {
    add(context, child.address().has_process() ? child : in_process_of(parent, child), ++position);
  }
  count_answer(context);
}

void Console::on(Context& context, const msg::Survey& survey) {
  if (survey.tag() != state_.survey() || state_.askers().empty()) return;
  int position = position_of(node(context.sender().process()).address);
  if (position == state_.found().actors_size()) return;
  state_.mutable_found()->mutable_actors()->DeleteSubrange(position, 1);
  for (const msg::SurveyedActor& actor : survey.actors()) insert(actor, position++);
  count_answer(context);
}

void Console::on(Context& context, const msg::Alarm&) {
  finish_survey(context);
}

void Console::begin_survey(Context& context) {
  state_.set_survey(state_.survey() + 1);
  state_.mutable_askers()->Swap(state_.mutable_next_askers());
  *state_.mutable_inspect() = std::exchange(*state_.mutable_next_inspect(), {});
  state_.set_unanswered(0);
  msg::Child root;
  *root.mutable_address() = node(context.process()).address;
  root.set_pid(node_pid_);
  add(context, root, 0);
  const bool is_part = std::ranges::any_of(
      state_.askers(), [&](const auto& asker) { return asker.address().path() == context.self().path(); });
  context.set_alarm(context.now() + (is_part ? workers_patience : patience));
}

void Console::add(Context& context, const msg::Child& child, int position) {
  msg::SurveyedActor unasked;
  *unasked.mutable_child() = child;
  insert(unasked, position);
  const bool with_state = std::ranges::count(state_.inspect(), unique_path(child.address())) > 0;
  if (!child.state().empty() && !with_state) return;
  state_.set_unanswered(state_.unanswered() + 1);

  if (child.address().process().node() != context.process().node()) {
    msg::TakeSurvey take;
    *take.mutable_inspect() = state_.inspect();
    take.set_tag(state_.survey());
    return context.send(console(child.address().process()), std::move(take));
  }
  msg::Describe describe;
  describe.set_with_state(with_state);
  describe.set_survey(state_.survey());
  context.send(Ref<Accepts<msg::Describe>>(child.address()), std::move(describe));
}

void Console::insert(const msg::SurveyedActor& actor, int position) {
  auto& actors = *state_.mutable_found()->mutable_actors();
  *actors.Add() = actor;
  std::rotate(actors.pointer_begin() + position, actors.pointer_end() - 1, actors.pointer_end());
}

int Console::position_of(const msg::Address& address) const {
  const auto& actors = state_.found().actors();
  const auto found = std::ranges::find_if(
      actors, [&](const msg::SurveyedActor& actor) { return actor.child().address() == address; });
  return static_cast<int>(found - actors.begin());
}

void Console::count_answer(Context& context) {
  state_.set_unanswered(state_.unanswered() - 1);
  if (state_.unanswered() == 0) finish_survey(context);
}

void Console::finish_survey(Context& context) {
  for (const msg::ConsoleState::Asker& asker : state_.askers()) {
    state_.mutable_found()->set_tag(asker.tag());
    context.send(Ref<Accepts<msg::Survey>>(asker.address()), state_.found());
  }
  state_.clear_askers();
  state_.clear_found();
  context.set_alarm(std::nullopt);
  if (!state_.next_askers().empty()) begin_survey(context);
}

msg::Summary Console::summary() const {
  msg::Summary summary;
  summary.set_state("running");
  return summary;
}

}  // namespace baton::actors

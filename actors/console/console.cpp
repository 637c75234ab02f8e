#include "actors/console/console.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

constexpr Duration patience = std::chrono::seconds(1);

msg::Child in_process_of(const msg::Child& parent, msg::Child child) {
  *child.mutable_address()->mutable_process() = parent.address().process();
  child.set_pid(parent.pid());
  child.set_restarts(parent.restarts());
  return child;
}

}  // namespace

// One who asks during a survey waits for the next, or the answer could be older than the question.
void Console::on(Context& context, const msg::TakeSurvey& take) {
  state_.mutable_next_inspect()->MergeFrom(take.inspect());
  *state_.add_next_askers() = context.sender();
  if (state_.askers().empty()) begin_survey(context);
}

void Console::on(Context& context, const msg::Description& description) {
  if (description.survey() != state_.survey() || state_.askers().empty()) return;
  auto& actors = *state_.mutable_found()->mutable_actors();
  const auto asked = std::ranges::find_if(
      actors, [&](const msg::SurveyedActor& actor) { return actor.child().address() == context.sender(); });
  *asked->mutable_summary() = description.summary();
  asked->mutable_summary()->clear_children();
  *asked->mutable_traffic() = description.traffic();
  asked->set_state_type(description.state_type());
  asked->set_state(description.state());

  const msg::Child parent = asked->child();
  auto position = static_cast<int>(asked - actors.begin());
  for (const msg::Child& child : description.summary().children()) {
    add(context, child.address().has_process() ? child : in_process_of(parent, child), ++position);
  }
  state_.set_unanswered(state_.unanswered() - 1);
  if (state_.unanswered() == 0) finish_survey(context);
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
  context.set_alarm(context.now() + patience);
}

void Console::add(Context& context, const msg::Child& child, int position) {
  auto& actors = *state_.mutable_found()->mutable_actors();
  *actors.Add()->mutable_child() = child;
  std::rotate(actors.pointer_begin() + position, actors.pointer_end() - 1, actors.pointer_end());
  msg::Describe describe;
  describe.set_with_state(std::ranges::count(state_.inspect(), child.address().path()) > 0);
  if (!child.state().empty() && !describe.with_state()) return;
  describe.set_survey(state_.survey());
  context.send(Ref<Accepts<msg::Describe>>(child.address()), std::move(describe));
  state_.set_unanswered(state_.unanswered() + 1);
}

void Console::finish_survey(Context& context) {
  for (const msg::Address& asker : state_.askers())
    context.send(Ref<Accepts<msg::Survey>>(asker), state_.found());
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

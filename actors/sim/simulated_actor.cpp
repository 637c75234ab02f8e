#include "actors/sim/simulated_actor.hpp"

#include <algorithm>

namespace baton::sim {
namespace {

template <class News>
Letter from_the_runtime() {
  static const Letter letter{std::make_shared<msg::Address>(), std::make_shared<News>()};
  return letter;
}

}  // namespace

SimulatedActor::SimulatedActor(World& world, Process& process, const std::string& path,
                               std::unique_ptr<Actor> actor)
    : world_(world),
      process_(process),
      self_(std::make_shared<msg::Address>(Ref<Accepts<>>(process.id, path).address)),
      actor_(std::move(actor)) {
  process.mailboxes[path] = [this](Letter letter) { receive(std::move(letter)); };
  receive(from_the_runtime<msg::Start>());
}

void SimulatedActor::set_alarm(std::optional<Time> time) {
  if (std::exchange(alarm_, time) == time || !time) return;
  world_.clock().after(*time - now(), process_, [this] { receive(from_the_runtime<msg::Alarm>()); });
}

void SimulatedActor::watch(const msg::Process& process) {
  world_.network().watch(process_, *world_.find(process), self_->path());
}

void SimulatedActor::spawn(const std::string& path, std::unique_ptr<Actor> actor) {
  world_.spawn(process_, path, std::move(actor));
}

void SimulatedActor::stop() {
  stopped_ = true;
}

void SimulatedActor::log(Severity, std::string_view line) {
  for (Observer* observer : world_.observers_) observer->on_log(*self_, line);
}

void SimulatedActor::post(const msg::Address& to, MessagePtr message) {
  world_.post(process_, to, {self_, std::move(message)});
}

void SimulatedActor::receive(Letter letter) {
  if (stopped_) return;
  if (mailbox_.empty()) world_.clock().after(world_.clock().moment(), process_, [this] { take_turn(); });
  mailbox_.push_back(std::move(letter));
}

// A turn takes all that was waiting, so a long mailbox does not make an actor ever later.
void SimulatedActor::take_turn() {
  for (const Letter& letter : std::exchange(mailbox_, {})) {
    if (!stopped_) handle(letter);
  }
}

void SimulatedActor::handle(const Letter& letter) {
  const Message& message = *letter.message;
  if (message.GetDescriptor() == msg::Alarm::descriptor()) {
    if (!alarm_ || now() < *alarm_) return;
    alarm_.reset();
  }
  if (world_.restores_cores_ && world_.restore_random_.one_in(8)) actor_->restore(*actor_->snapshot());

  for (Observer* observer : world_.observers_) observer->on_message(*letter.from, *self_, message);
  sender_ = letter.from.get();
  const auto answer = [this](const msg::Describe& ask) { describe(*actor_, *this, ask, {}); };
  if (!Accepts<msg::Describe>::dispatch(message, answer)) actor_->receive(*this, message);
  std::for_each(world_.observers_.rbegin(), world_.observers_.rend(),
                [&](Observer* observer) { observer->on_handled(*actor_, message); });
}

}  // namespace baton::sim

#include "actors/sim/simulated_actor.hpp"

#include <algorithm>

namespace baton::sim {
namespace {

template <class News>
Letter from_the_host() {
  static const Letter letter{std::make_shared<msg::Address>(), std::make_shared<News>()};
  return letter;
}

}  // namespace

HostedActor::HostedActor(World& world, Process& process, const std::string& path,
                         std::unique_ptr<Actor> actor)
    : world_(world),
      process_(process),
      self_(std::make_shared<msg::Address>(Ref<Accepts<>>(process.id, path).address)),
      actor_(std::move(actor)) {
  process.mailboxes[path] = [this](Letter letter) { receive(std::move(letter)); };
  receive(from_the_host<msg::Start>());
}

void HostedActor::set_alarm(std::optional<Time> time) {
  if (std::exchange(alarm_, time) == time || !time) return;
  world_.clock().after(*time - now(), process_, [this] { receive(from_the_host<msg::Alarm>()); });
}

void HostedActor::watch(const msg::Process& process) {
  world_.network().watch(process_, *world_.find(process), self_->path());
}

void HostedActor::spawn(const std::string& path, std::unique_ptr<Actor> actor) {
  world_.spawn(process_, path, std::move(actor));
}

void HostedActor::stop() {
  stopped_ = true;
}

void HostedActor::log(Severity, std::string_view line) {
  for (Observer* observer : world_.observers_) observer->on_log(*self_, line);
}

void HostedActor::post(const msg::Address& to, MessagePtr message) {
  world_.post(process_, to, {self_, std::move(message)});
}

void HostedActor::receive(Letter letter) {
  if (stopped_) return;
  if (mailbox_.empty()) world_.clock().after(world_.clock().moment(), process_, [this] { take_turn(); });
  mailbox_.push_back(std::move(letter));
}

// A turn takes all that was waiting, so a long mailbox does not make an actor ever later.
void HostedActor::take_turn() {
  for (const Letter& letter : std::exchange(mailbox_, {})) {
    if (!stopped_) handle(letter);
  }
}

void HostedActor::handle(const Letter& letter) {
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

#include "actors/runtime/live_actor.hpp"

#include <spdlog/spdlog.h>

#include <cmath>
#include <random>

#include "actors/runtime/dropped.hpp"
#include "actors/runtime/message_bus.hpp"

namespace baton::actors {
namespace {

constexpr double rate_memory_seconds = 2;

}  // namespace

LiveActor::LiveActor(MessageBus& bus, const std::string& path, std::unique_ptr<Actor> actor)
    : bus_(bus),
      self_(std::make_shared<msg::Address>(Ref<Accepts<>>(bus.self(), path).address)),
      actor_(std::move(actor)) {}

void LiveActor::handle(const msg::Address& from, const Message& message) noexcept {
  mailbox_ -= 1;
  if (stopped_) return;
  now_ = bus_.now();
  sender_ = &from;
  if (typeid(message) == typeid(msg::Alarm) && !alarm_is_due()) return;
  const auto answer = [this](const msg::Describe& ask) { describe(*actor_, *this, ask, traffic()); };
  if (Accepts<msg::Describe>::dispatch(message, answer)) return;
  count_message();
  TurnRecorder* recorder = bus_.recorder();
  recorder != nullptr ? recorder->run_turn(*actor_, *this, message) : actor_->receive(*this, message);
}

void LiveActor::count_message() {
  handled_ += 1;
  recent_ = 1 + recent_ * std::exp(in_seconds(std::exchange(counted_at_, now_) - now_) / rate_memory_seconds);
}

msg::Traffic LiveActor::traffic() const {
  msg::Traffic traffic;
  traffic.set_mailbox(mailbox_);
  traffic.set_handled(handled_);
  traffic.set_dropped(dropped_messages());
  traffic.set_rate(recent_ * std::exp(in_seconds(counted_at_ - now_) / rate_memory_seconds) /
                   rate_memory_seconds);
  return traffic;
}

// The actor may have moved its alarm while the Alarm was in its mailbox.
bool LiveActor::alarm_is_due() {
  const bool due = alarm_ && now_ >= *alarm_;
  if (due) set_alarm(std::nullopt);
  return due;
}

void LiveActor::set_alarm(std::optional<Time> time) {
  if (time != alarm_) bus_.alarms().move(self_->path(), std::exchange(alarm_, time), time, now_);
}

std::uint64_t LiveActor::random() {
  thread_local std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

void LiveActor::watch(const msg::Process& process) {
  bus_.watch(process, self_->path());
}

void LiveActor::spawn(const std::string& path, std::unique_ptr<Actor> actor) {
  spawn_live(bus_, path, std::move(actor));
}

// The mailbox holds the only handle to the CAF actor, and CAF ends an actor that nobody can reach.
void LiveActor::stop() {
  stopped_ = true;
  set_alarm(std::nullopt);
  bus_.close_mailbox(self_->path());
}

void LiveActor::log(Severity severity, std::string_view line) {
  switch (severity) {
    case Severity::info:
      return spdlog::info(line);
    case Severity::warning:
      return spdlog::warn(line);
    case Severity::error:
      return spdlog::error(line);
  }
}

void LiveActor::post(const msg::Address& to, MessagePtr message) {
  bus_.post(self_, to, std::move(message));
}

}  // namespace baton::actors

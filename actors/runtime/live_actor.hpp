// LiveActor is an actor in production: its core, and the Context that gives the core real time, real links
// and real randomness.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "actors/runtime/actor.hpp"

namespace baton::actors {

class MessageBus;

class LiveActor final : public Context {
 public:
  LiveActor(MessageBus& bus, const std::string& path, std::unique_ptr<Actor> actor);

  // Counts a message into the mailbox. Called from any thread, once for each message that handle() will get.
  void expect() { mailbox_ += 1; }
  // An exception from a core is a bug, and ends the process.
  void handle(const msg::Address& from, const Message& message) noexcept;

  const msg::Address& self() const override { return *self_; }
  Time now() const override { return now_; }
  const msg::Address& sender() const override { return *sender_; }
  std::uint64_t random() override;
  void set_alarm(std::optional<Time> time) override;
  void watch(const msg::Process& process) override;
  void spawn(const std::string& path, std::unique_ptr<Actor> actor) override;
  void stop() override;
  void log(Severity severity, std::string_view line) override;

 private:
  void post(const msg::Address& to, MessagePtr message) override;
  bool alarm_is_due();
  void count_message();
  msg::Traffic traffic() const;

  MessageBus& bus_;
  std::shared_ptr<const msg::Address> self_;
  std::unique_ptr<Actor> actor_;
  const msg::Address* sender_ = nullptr;
  Time now_{};
  std::optional<Time> alarm_;
  // The earliest wake-up that is scheduled. A wake-up cannot be cancelled, so some come before the alarm is
  // due.
  bool stopped_ = false;
  std::atomic<int> mailbox_ = 0;
  std::int64_t handled_ = 0;
  double recent_ = 0;  // A count of messages that decays exponentially, for the rate.
  Time counted_at_{};
};

// Gives the actor a mailbox at this path, and offers it Start.
void spawn_live(MessageBus& bus, const std::string& path, std::unique_ptr<Actor> actor);

}  // namespace baton::actors

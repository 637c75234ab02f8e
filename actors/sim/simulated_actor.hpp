// A simulated actor: its core, its mailbox, and the context that gives it virtual time and seeded chance.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/sim/world.hpp"

namespace baton::sim {

class SimulatedActor final : public Context {
 public:
  SimulatedActor(World& world, Process& process, const std::string& path, std::unique_ptr<Actor> actor);

  const msg::Address& self() const override { return *self_; }
  Time now() const override { return world_.clock().now() - process_.started_at; }
  const msg::Address& sender() const override { return *sender_; }
  std::uint64_t random() override { return world_.random().next(); }
  void set_alarm(std::optional<Time> time) override;
  void watch(const msg::Process& process) override;
  void spawn(const std::string& path, std::unique_ptr<Actor> actor) override;
  void stop() override;
  void log(Severity severity, std::string_view line) override;

 private:
  void post(const msg::Address& to, MessagePtr message) override;
  void receive(Letter letter);
  void take_turn();
  void handle(const Letter& letter);

  World& world_;
  Process& process_;
  std::shared_ptr<msg::Address> self_;
  std::unique_ptr<Actor> actor_;
  std::vector<Letter> mailbox_;  // A turn is on the clock whenever it is not empty.
  const msg::Address* sender_ = nullptr;
  std::optional<Time> alarm_;
  bool stopped_ = false;
};

}  // namespace baton::sim

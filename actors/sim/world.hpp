// The simulated host: runs the production cores of every process in one thread, by a virtual clock.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "actors/runtime/actor.hpp"
#include "actors/sim/network.hpp"

namespace baton::sim {

class Observer {
 public:
  virtual ~Observer() = default;

  // Just before an actor or an edge handles the message.
  virtual void on_message(const msg::Address& from, const msg::Address& to, const Message& message) = 0;
  // In the opposite order, so the last observer has nothing but the core between its two calls.
  virtual void on_handled(const Actor&, const Message&) {}
  virtual void on_log(const msg::Address& actor, std::string_view line) = 0;
};

class SimulatedActor;

class World {
 public:
  World(std::uint64_t seed, Timing timing);
  ~World();

  Clock& clock() { return clock_; }
  Network& network() { return network_; }
  // For edges, clients and faults.
  Random& random() { return random_; }

  void observe(Observer& observer) { observers_.push_back(&observer); }
  // From now on, cores are now and then replaced by their snapshots. Nothing else about the run may change.
  void restore_cores_at_random() { restores_cores_ = true; }

  Process& start(const msg::Process& id);
  Process* find(const msg::Process& id);
  // Those that are not dead, oldest first.
  std::vector<Process*> living();
  void kill(Process& process);
  void pause(Process& process, Process::State how, Duration duration);

  void spawn(Process& process, const std::string& path, std::unique_ptr<Actor> actor);
  std::unique_ptr<Outbox> outbox(const msg::Address& edge);

  // `edge.on(message)` is called at once, and must only send or schedule.
  template <class Inbox, class Edge>
  void attach(const Ref<Inbox>& where, Edge& edge) {
    listen_at(where.address, [&edge](const Message& message) {
      Inbox::dispatch(message, [&](const auto& typed) { edge.on(typed); });
    });
  }

 private:
  friend SimulatedActor;
  class EdgeOutbox;

  void listen_at(const msg::Address& address, std::function<void(const Message&)> receive);
  void post(Process& from, const msg::Address& to, Letter letter);

  Random random_;
  Random restore_random_;
  bool restores_cores_ = false;
  Clock clock_;
  Network network_;
  std::deque<Process> processes_;
  std::map<std::tuple<std::uint64_t, std::uint32_t, std::string_view>, Process*> index_;
  std::map<std::string, Process*> latest_boots_;  // Of each node.
  std::vector<std::unique_ptr<SimulatedActor>> actors_;
  std::vector<Observer*> observers_;
};

}  // namespace baton::sim

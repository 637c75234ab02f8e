// One incarnation of a simulated process, and the letters that it receives.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "actors/runtime/context.hpp"

namespace baton::sim {

using namespace actors;
using namespace std::chrono_literals;

using Action = std::function<void()>;

struct Letter {
  std::shared_ptr<const msg::Address> from;
  MessagePtr message;
};

struct Process {
  enum class State {
    running,
    frozen,   // As by SIGSTOP.
    starved,  // It wants a core and gets none, which the operating system can tell from being frozen.
    dead,
  };

  msg::Process id;
  Time started_at{};  // Its own clock counts from here.
  State state = State::running;
  int busy_threads = 0;
  Duration paused_for{};  // In all, counting a pause from its start.
  std::map<std::string, std::function<void(Letter)>> mailboxes;
  std::vector<Action> parked;  // What fell due while it was paused.

  bool is_alive() const { return state != State::dead; }

  void deliver(const std::string& path, Letter letter) const {
    if (const auto found = mailboxes.find(path); found != mailboxes.end()) found->second(std::move(letter));
  }
};

}  // namespace baton::sim

// Context is a core's only interface to the world: it sends messages, tells the time, sets the alarm and
// gives random numbers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "actors/protocol/inbox.hpp"
#include "actors/protocol/time.hpp"

namespace baton::actors {

enum class Severity { info, warning, error };

class Actor;

class Context : public Outbox {
 public:
  // The time does not advance while one message is handled.
  virtual Time now() const = 0;
  virtual const msg::Address& sender() const = 0;
  virtual std::uint64_t random() = 0;

  // An actor has one alarm, which comes as msg::Alarm. Setting it replaces the time set before.
  virtual void set_alarm(std::optional<Time> time) = 0;

  // msg::PeerDown comes when the link to the process is lost, or cannot be made.
  virtual void watch(const msg::Process& process) = 0;

  virtual void spawn(const std::string& path, std::unique_ptr<Actor> actor) = 0;

  // Ends this actor after the current message. Later messages are dropped.
  virtual void stop() = 0;

  virtual void log(Severity severity, std::string_view line) = 0;
};

}  // namespace baton::actors

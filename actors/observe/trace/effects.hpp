// A Context that turns everything a core does, such as setting its alarm or logging, into a message. So
// recording and replay can treat all outputs alike.
#pragma once

#include "actors/runtime/actor.hpp"
#include "messages/trace.pb.h"

namespace baton::trace {

class EffectContext : public actors::Context {
 public:
  void set_alarm(std::optional<actors::Time> time) override {
    msg::SetAlarm alarm;
    if (time) alarm.set_time(time->count());
    note(self(), alarm);
  }

  void watch(const msg::Process& process) override { note(self(), msg::about<msg::WatchProcess>(process)); }

  void spawn(const std::string& path, std::unique_ptr<actors::Actor>) override {
    msg::SpawnActor spawned;
    spawned.set_path(path);
    note(self(), spawned);
  }

  void stop() override {
    has_stopped_ = true;
    note(self(), msg::StopActor());
  }

  void log(actors::Severity severity, std::string_view line) override {
    msg::LogLine logged;
    logged.set_severity(static_cast<int>(severity));
    logged.set_line(std::string(line));
    note(self(), logged);
  }

  bool has_stopped() const { return has_stopped_; }

 protected:
  void post(const msg::Address& to, actors::MessagePtr message) override { note(to, *message); }
  virtual void note(const msg::Address& to, const actors::Message& message) = 0;

 private:
  bool has_stopped_ = false;
};

}  // namespace baton::trace

// The message bus delivers each message to its address: to a mailbox in this process, or over the link to
// another process.
#pragma once

#include <caf/actor.hpp>
#include <caf/fwd.hpp>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "actors/runtime/actor.hpp"
#include "actors/runtime/alarms.hpp"
#include "actors/runtime/socket_folder.hpp"

namespace baton::actors {

// Every message names its sender, so all of a sender's messages share one copy of its address.
using Sender = std::shared_ptr<const msg::Address>;
using Mailbox = std::function<void(const Sender& from, MessagePtr message)>;

// Safe from any thread.
class MessageBus {
 public:
  MessageBus(msg::Process self, const std::filesystem::path& socket_folder);
  ~MessageBus();

  const msg::Process& self() const { return self_; }
  caf::actor_system& system() { return *system_; }
  const SocketFolder& sockets() const { return sockets_; }
  Time now() const;
  // Set before any actor is spawned. Null if nothing is recorded.
  TurnRecorder* recorder() const { return recorder_.get(); }
  void set_recorder(std::unique_ptr<TurnRecorder> recorder) { recorder_ = std::move(recorder); }

  void listen();
  void open_mailbox(const std::string& path, Mailbox mailbox);
  void close_mailbox(const std::string& path);

  void post(const Sender& from, const msg::Address& to, MessagePtr message);
  // Delivers a message from the runtime itself, such as Start or Alarm.
  void notify(const std::string& path, MessagePtr message);
  Alarms& alarms() { return alarms_; }
  void watch(const msg::Process& process, const std::string& watcher);

 private:
  void deliver(const Sender& from, const std::string& path, MessagePtr message);

  msg::Process self_;
  Sender nobody_ = std::make_shared<msg::Address>();
  SocketFolder sockets_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::unique_ptr<TurnRecorder> recorder_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Mailbox>> mailboxes_;
  std::unique_ptr<caf::actor_system_config> config_;
  std::unique_ptr<caf::actor_system> system_;
  caf::actor links_;
  Alarms alarms_;
};

}  // namespace baton::actors

// The production runtime: runs cores as CAF typed actors, and links this process to the other processes.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "actors/runtime/actor.hpp"
#include "actors/runtime/dropped.hpp"

namespace baton::actors {

class MessageBus;

// The runtime's threads run until the process ends, so every attached edge must live as long: see
// end_process().
class Runtime {
 public:
  // Processes find each other by name, through Unix sockets in `socket_folder`.
  Runtime(const msg::Process& self, const std::filesystem::path& socket_folder);

  // Lets other processes connect. A process that only dials others need not call this.
  void listen();

  // Call this before any actor is spawned.
  void set_recorder(std::unique_ptr<TurnRecorder> recorder);

  void spawn(const std::string& path, std::unique_ptr<Actor> actor);

  // Sends in the name of an edge, from any thread.
  std::unique_ptr<Outbox> outbox(const msg::Address& edge);

  // Calls `edge.on(message)` on the actors' thread, so it must not block.
  template <class Inbox, class Edge>
  void attach(const Ref<Inbox>& where, Edge& edge) {
    listen_at(where.address.path(), [&edge, path = where.address.path()](const Message& message) {
      if (!Inbox::dispatch(message, [&](const auto& typed) { edge.on(typed); }))
        note_dropped(message.GetTypeName(), path);
    });
  }

  // Removes the socket that a dead process left behind.
  void clean_up_after(const msg::Process& process);

 private:
  void listen_at(const std::string& path, std::function<void(const Message&)> receive);

  MessageBus* bus_;  // Never destroyed: CAF's shutdown would wait for frozen peers.
};

// Flushes the output and exits, without destroying what other threads still use.
[[noreturn]] void end_process(int status);

}  // namespace baton::actors

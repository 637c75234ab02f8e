#include "actors/runtime/runtime.hpp"

#include <cstdio>
#include <cstdlib>

#include "actors/runtime/live_actor.hpp"
#include "actors/runtime/message_bus.hpp"

namespace baton::actors {
namespace {

class EdgeOutbox final : public Outbox {
 public:
  EdgeOutbox(MessageBus& bus, const msg::Address& self)
      : bus_(bus), self_(std::make_shared<msg::Address>(self)) {}

  const msg::Address& self() const override { return *self_; }

 private:
  void post(const msg::Address& to, MessagePtr message) override { bus_.post(self_, to, std::move(message)); }

  MessageBus& bus_;
  Sender self_;
};

}  // namespace

Runtime::Runtime(const msg::Process& self, const std::filesystem::path& socket_folder)
    : bus_(new MessageBus(self, socket_folder)) {}

void Runtime::listen() {
  bus_->listen();
}

void Runtime::set_recorder(std::unique_ptr<TurnRecorder> recorder) {
  bus_->set_recorder(std::move(recorder));
}

void Runtime::spawn(const std::string& path, std::unique_ptr<Actor> actor) {
  spawn_live(*bus_, path, std::move(actor));
}

std::unique_ptr<Outbox> Runtime::outbox(const msg::Address& edge) {
  return std::make_unique<EdgeOutbox>(*bus_, edge);
}

void Runtime::listen_at(const std::string& path, std::function<void(const Message&)> receive) {
  bus_->open_mailbox(
      path, [receive = std::move(receive)](const Sender&, const MessagePtr& message) { receive(*message); });
}

void Runtime::clean_up_after(const msg::Process& process) {
  bus_->sockets().remove(process);
}

void end_process(int status) {
  // Do not flush stderr: the log's writer holds stderr's lock for as long as the log's reader stalls.
  std::fflush(stdout);
  std::_Exit(status);
}

}  // namespace baton::actors

#include "actors/runtime/message_bus.hpp"

#include <unistd.h>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/io/middleman.hpp>
#include <caf/send.hpp>
#include <random>

#include "actors/runtime/links.hpp"
#include "actors/runtime/one_thread.hpp"

namespace baton::actors {
namespace {

// CAF derives a process's id from the host's MAC addresses and the pid, and drops a connection to a peer
// whose id it has already met. Containers on the host's network can have the same MAC addresses and pid, so
// this module draws the id at random. CAF has no setter for the id, but it initializes this module after its
// networking and before any actor exists.
class RandomNodeId final : public caf::actor_system::module {
 public:
  explicit RandomNodeId(caf::actor_system& system) : system_(system) {}

  void init(caf::actor_system_config&) override {
    std::random_device entropy;
    caf::node_id::default_data::host_id_type host;
    for (std::uint8_t& byte : host) byte = static_cast<std::uint8_t>(entropy());
    const_cast<caf::node_id&>(system_.node()) = caf::make_node_id(getpid(), host);
  }

  void start() override {}
  void stop() override {}
  id_t id() const override { return opencl_manager; }  // A module slot that baton does not otherwise use.
  void* subtype_ptr() override { return this; }

 private:
  caf::actor_system& system_;
};

std::unique_ptr<caf::actor_system_config> make_config() {
  auto config = std::make_unique<caf::actor_system_config>();
  config->load<caf::io::middleman>();
  config->module_factories.emplace_back([](caf::actor_system& system) { return new OneThread(system); });
  config->module_factories.emplace_back([](caf::actor_system& system) { return new RandomNodeId(system); });
  config->set("scheduler.max-threads", 0);
  // The most messages that one actor handles in a turn: enough for the gateway to keep up with all the rooms,
  // and few enough that no other actor starves.
  config->set("scheduler.max-throughput", 16384);
  config->set("middleman.workers", 0);
  // The watchdog detects a frozen peer. CAF's heartbeat could not tell a frozen peer from a busy machine.
  config->set("middleman.heartbeat-interval", caf::timespan::zero());
  return config;
}

std::string pack_envelope(const msg::Address& from, const msg::Address& to, const Message& message) {
  msg::Envelope envelope;
  *envelope.mutable_from() = from;
  *envelope.mutable_to() = to;
  envelope.set_type(message.GetTypeName());
  envelope.set_body(message.SerializeAsString());
  return envelope.SerializeAsString();
}

}  // namespace

MessageBus::MessageBus(msg::Process self, const std::filesystem::path& socket_folder)
    : self_(std::move(self)),
      sockets_(socket_folder),
      config_(make_config()),
      system_(std::make_unique<caf::actor_system>(*config_)),
      links_(spawn_links(*this)),
      alarms_([this](Duration delay) { caf::delayed_anon_send(links_, delay, Wake{}); }) {}

MessageBus::~MessageBus() = default;

Time MessageBus::now() const {
  return std::chrono::duration_cast<Time>(std::chrono::steady_clock::now() - start_);
}

void MessageBus::listen() {
  publish_links(*this, links_, sockets_.listen_as(self_));
}

void MessageBus::open_mailbox(const std::string& path, Mailbox mailbox) {
  const std::scoped_lock lock(mutex_);
  mailboxes_[path] = std::make_shared<Mailbox>(std::move(mailbox));
}

void MessageBus::close_mailbox(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  mailboxes_.erase(path);
}

void MessageBus::post(const Sender& from, const msg::Address& to, MessagePtr message) {
  if (to.process() == self_) {
    deliver(from, to.path(), std::move(message));
  } else {
    caf::anon_send(links_, publishing(*this, Outgoing{to.process(), pack_envelope(*from, to, *message)}));
  }
}

void MessageBus::notify(const std::string& path, MessagePtr message) {
  deliver(nobody_, path, std::move(message));
}

void MessageBus::watch(const msg::Process& process, const std::string& watcher) {
  caf::anon_send(links_, publishing(*this, Watch{process, watcher}));
}

void MessageBus::deliver(const Sender& from, const std::string& path, MessagePtr message) {
  std::unique_lock lock(mutex_);
  const auto found = mailboxes_.find(path);
  if (found == mailboxes_.end()) return;
  const std::shared_ptr<Mailbox> mailbox = found->second;
  lock.unlock();  // An edge may answer at once.
  (*mailbox)(from, std::move(message));
}

}  // namespace baton::actors

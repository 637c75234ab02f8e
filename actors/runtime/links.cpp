#include "actors/runtime/links.hpp"

#include <caf/event_based_actor.hpp>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/io/network/doorman_impl.hpp>
#include <caf/send.hpp>
#include <map>
#include <set>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/dropped.hpp"
#include "actors/runtime/message_bus.hpp"
#include "actors/runtime/redact.hpp"

namespace baton::actors {
namespace {

// CAF looks up a published actor by its TCP port. A Unix socket has no port, so every socket reports this
// one.
constexpr std::uint16_t nominal_port = 1;

// One envelope may hold a token for every room. If the links actor takes only a few envelopes in a turn, a
// backlog waits as envelopes, which are twenty times smaller than their unpacked messages, and the other
// actors' work fits in the CPU's cache.
constexpr std::size_t messages_in_a_turn = 8;

class UnixDoorman : public caf::io::network::doorman_impl {
 public:
  using doorman_impl::doorman_impl;
  std::uint16_t port() const override { return nominal_port; }
};

caf::actor socket_broker(caf::actor_system& system) {
  return system.middleman().named_broker<caf::io::basp_broker>(caf::atom("BASP"));
}

// The process that sends first dials, and the other process answers over the same connection. Only two nodes
// might both send first. CAF then closes a connection or both, and the nodes try again.
//
// As a rule, neither process dials again after a link is lost. So a process receives all of a peer's messages
// up to some point, and never sees a gap. A gap would corrupt results: a rank that missed one step would
// all-reduce its next step with the leader's previous step. dials_again() has the exceptions.
class Links : public caf::event_based_actor {
 public:
  Links(caf::actor_config& config, MessageBus* bus) : event_based_actor(config), bus_(*bus) {}

  caf::behavior make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) { on_down(down.source); });
    return {
        [this](Outgoing& outgoing) { on_outgoing(published(bus_, outgoing)); },
        [this](const std::string& envelope) { on_incoming(envelope); },
        [this](const Watch& watch) { on_watch(published(bus_, watch)); },
        [this](const Wake&) { on_wake(); },
    };
  }

  resume_result resume(caf::execution_unit* worker, std::size_t) override {
    return event_based_actor::resume(worker, messages_in_a_turn);
  }

 private:
  using Lineage = std::tuple<std::string, std::string, std::uint64_t>;  // A process's name, node and boot.
  using Key = std::pair<Lineage, std::uint32_t>;

  struct Link {
    msg::Process process;
    caf::actor peer;                 // Unset during the handshake.
    std::vector<std::string> early;  // Envelopes that wait for the handshake.
    std::vector<std::string> watchers;
    std::uint64_t number = 0;  // Counts the links that peers have dialled.
  };

  static Key key_of(const msg::Process& process) {
    return {{process.name(), process.node(), process.boot()}, process.counter()};
  }

  void on_outgoing(Outgoing& outgoing) {
    Link* link = link_to(outgoing.to);
    if (link == nullptr) return;
    if (link->peer) {
      send(link->peer, std::move(outgoing.envelope));
    } else {
      link->early.push_back(std::move(outgoing.envelope));
    }
  }

  void on_incoming(const std::string& bytes) {
    msg::Envelope envelope;
    if (!envelope.ParseFromString(bytes)) return note_dropped(envelope.GetTypeName(), bus_.self().name());
    if (!reaches(envelope.to().process(), bus_.self())) return;
    *envelope.mutable_to()->mutable_process() = bus_.self();
    const msg::Process& from = envelope.from().process();
    if (const auto [entry, is_new] = links_.try_emplace(key_of(from)); is_new) {
      entry->second = {.process = from, .number = ++accepted_};
      establish(entry->second, caf::actor_cast<caf::actor>(current_sender()));
    }
    MessagePtr message = parse_message(envelope.type(), envelope.body());
    if (!message) return note_dropped(envelope.type(), envelope.to().path());
    bus_.post(std::make_shared<msg::Address>(envelope.from()), envelope.to(), std::move(message));
  }

  void on_watch(const Watch& watch) {
    if (Link* link = link_to(watch.process)) {
      link->watchers.push_back(watch.watcher);
    } else {
      tell_down(watch.watcher, watch.process);
    }
  }

  void on_wake() {
    for (const std::string& path : bus_.alarms().take_due(bus_.now()))
      bus_.notify(path, std::make_shared<msg::Alarm>());
  }

  // A node that was dialled as any boot, and has answered, is listed twice.
  void on_down(const caf::actor_addr& peer) {
    std::vector<Key> lost;
    for (const auto& [key, link] : links_) {
      if (link.peer == peer) lost.push_back(key);
    }
    for (const Key& key : lost) lose(key);
  }

  // The latest link that some boot of this node has dialled.
  Link* link_from_any_boot(const msg::Process& node) {
    Link* latest = nullptr;
    for (auto entry = links_.lower_bound(key_of(node));
         entry != links_.end() && reaches(node, entry->second.process); ++entry) {
      if (latest == nullptr || entry->second.number > latest->number) latest = &entry->second;
    }
    return latest;
  }

  // Null if the process is not listening, or the link to it was lost.
  Link* link_to(const msg::Process& process) {
    const Key key = key_of(process);
    if (const auto known = links_.find(key); known != links_.end()) return &known->second;
    if (Link* link = process.boot() == 0 ? link_from_any_boot(process) : nullptr) return link;
    if (process.counter() < first_to_dial_[key.first] && !dials_again(bus_.self(), process)) return nullptr;
    const std::optional<int> socket = bus_.sockets().dial(bus_.self(), process, Channel::actors);
    if (!socket) return nullptr;
    shake_hands(key, *socket);
    return &links_.emplace(key, Link{.process = process}).first->second;
  }

  void shake_hands(const Key& key, int socket) {
    const auto on_answer = [this, key](const caf::node_id&, const caf::strong_actor_ptr& peer,
                                       const std::set<std::string>&) {
      if (!peer) return lose(key);
      establish(links_.at(key), caf::actor_cast<caf::actor>(peer));
    };
    request(socket_broker(system()), caf::infinite, caf::connect_atom::value,
            system().middleman().backend().new_scribe(socket), nominal_port)
        .then(on_answer, [this, key](const caf::error&) { lose(key); });
  }

  void establish(Link& link, const caf::actor& peer) {
    link.peer = peer;
    monitor(peer);
    for (std::string& envelope : std::exchange(link.early, {})) send(peer, std::move(envelope));
  }

  void lose(const Key& key) {
    const auto lost = links_.extract(key);
    first_to_dial_[key.first] = std::max(first_to_dial_[key.first], key.second + 1);
    for (const std::string& watcher : lost.mapped().watchers) tell_down(watcher, lost.mapped().process);
  }

  void tell_down(const std::string& watcher, const msg::Process& process) {
    bus_.notify(watcher, std::make_shared<msg::PeerDown>(msg::about<msg::PeerDown>(process)));
  }

  MessageBus& bus_;
  std::map<Key, Link> links_;
  std::uint64_t accepted_ = 0;
  // The lowest counter that may still be dialled: the incarnation after the last one that was lost.
  std::map<Lineage, std::uint32_t> first_to_dial_;
};

}  // namespace

caf::actor spawn_links(MessageBus& bus) {
  return bus.system().spawn<Links>(&bus);
}

void publish_links(MessageBus& bus, const caf::actor& links, int socket) {
  auto& backend = static_cast<caf::io::network::default_multiplexer&>(bus.system().middleman().backend());
  caf::io::doorman_ptr doorman = caf::make_counted<UnixDoorman>(backend, socket);
  caf::anon_send(socket_broker(bus.system()), caf::publish_atom::value, std::move(doorman), nominal_port,
                 caf::actor_cast<caf::strong_actor_ptr>(links), std::set<std::string>{});
}

}  // namespace baton::actors

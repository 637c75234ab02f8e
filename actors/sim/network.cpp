#include "actors/sim/network.hpp"

#include <algorithm>

#include "actors/protocol/addresses.hpp"

namespace baton::sim {
namespace {

void tell_down(const Process& process, const std::string& watcher, const Process& peer) {
  process.deliver(watcher, {std::make_shared<msg::Address>(),
                            std::make_shared<msg::PeerDown>(msg::about<msg::PeerDown>(peer.id))});
}

}  // namespace

void Network::send(Process& from, Process& to, const std::string& path, Letter letter) {
  End& end = end_of(from, to);
  if (connect(end) && end.link == End::Link::up) carry(*end.opposite, {path, std::move(letter)});
}

void Network::watch(Process& from, Process& peer, const std::string& watcher) {
  End& end = end_of(from, peer);
  if (connect(end)) {
    end.watchers.push_back(watcher);
  } else {
    tell_down(from, watcher, peer);
  }
}

void Network::cut(Process& one, Process& other) {
  End& end = end_of(one, other);
  sever(end);
  sever(*end.opposite);
}

void Network::stall(Process& from, Process& to, Duration duration) {
  End& end = end_of(to, from);
  end.last_arrival = std::max(end.last_arrival, clock_.now() + duration);
}

Duration Network::wait_between(const Process& from, const Process& to) const {
  Duration wait{};
  if (from.id.node() == to.id.node()) return wait;
  for (const Partition& partition : partitions_) {
    const bool is_between = partition.from.value_or(from.id.node()) == from.id.node() &&
                            partition.to.value_or(to.id.node()) == to.id.node();
    if (is_between) wait = std::max(wait, partition.until - clock_.now());
  }
  return wait;
}

std::vector<Process*> Network::peers_of(const Process& process) const {
  std::vector<Process*> peers;
  for (const End& end : ends_) {
    if (end.self == &process && end.link == End::Link::up) peers.push_back(end.peer);
  }
  return peers;
}

void Network::cut_all(Process& process) {
  for (End& end : ends_) {
    if (end.peer == &process) sever(end);
  }
}

Network::End& Network::end_of(Process& self, Process& peer) {
  if (const auto known = index_.find({&self, &peer}); known != index_.end()) return *known->second;
  End& near = ends_.emplace_back(End{.self = &self, .peer = &peer});
  End& far = ends_.emplace_back(End{.self = &peer, .peer = &self, .opposite = &near});
  near.opposite = &far;
  index_[{&self, &peer}] = &near;
  index_[{&peer, &self}] = &far;
  return near;
}

bool Network::connect(End& end) {
  if (end.link == End::Link::lost && end.opposite->link == End::Link::lost &&
      dials_again(end.self->id, end.peer->id))
    end.link = end.opposite->link = End::Link::none;
  if (end.link == End::Link::none && end.peer->is_alive()) end.link = End::Link::up;
  return end.link == End::Link::up || end.link == End::Link::lost_unawares;
}

void Network::sever(End& end) {
  const int arriving = random_.between(0, static_cast<int>(end.inbound.size()));
  std::for_each(end.inbound.begin() + arriving, end.inbound.end(),
                [](Packet& packet) { packet.is_lost = packet.letter.has_value(); });
  if (end.link == End::Link::up) end.link = End::Link::lost_unawares;
  carry(end, {});
}

void Network::carry(End& end, Packet packet) {
  end.inbound.push_back(std::move(packet));
  end.last_arrival =
      std::max(end.last_arrival, clock_.now() + wait_between(*end.peer, *end.self) + clock_.moment());
  clock_.after(end.last_arrival - clock_.now(), *end.self, [&end] { receive(end); });
}

void Network::receive(End& end) {
  Packet packet = std::move(end.inbound.front());
  end.inbound.pop_front();
  if (packet.is_lost) return;
  if (packet.letter) {
    if (end.link == End::Link::none) end.link = End::Link::up;
    return end.self->deliver(packet.path, std::move(*packet.letter));
  }
  end.link = End::Link::lost;
  for (const std::string& watcher : std::exchange(end.watchers, {})) tell_down(*end.self, watcher, *end.peer);
}

}  // namespace baton::sim

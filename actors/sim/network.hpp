// The links between simulated processes. As on real ones, letters arrive in order until a link is lost, some
// of the last are lost with it, and each end hears of the loss in its own time.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "actors/sim/clock.hpp"

namespace baton::sim {

// What one node sends another until then arrives only then, as TCP sends it again. Unset stands for any node.
struct Partition {
  std::optional<std::string> from;
  std::optional<std::string> to;
  Time until{};
};

class Network {
 public:
  Network(Clock& clock, std::uint64_t seed) : clock_(clock), random_(seed) {}

  void send(Process& from, Process& to, const std::string& path, Letter letter);
  void watch(Process& from, Process& peer, const std::string& watcher);

  void cut(Process& one, Process& other);
  // What `from` sends in this time arrives at its end.
  void stall(Process& from, Process& to, Duration duration);

  void partition(Partition partition) { partitions_.push_back(std::move(partition)); }
  Duration wait_between(const Process& from, const Process& to) const;

  // Those to which it believes it has a link.
  std::vector<Process*> peers_of(const Process& process) const;
  // For a death.
  void cut_all(Process& process);

 private:
  struct Packet {
    std::string path;
    std::optional<Letter> letter;  // Unset: the news that the link is lost.
    bool is_lost = false;
  };

  // One process's side of what it has to do with another.
  struct End {
    enum class Link { none, up, lost_unawares, lost };

    Process* self = nullptr;
    Process* peer = nullptr;
    End* opposite = nullptr;
    Link link = Link::none;
    std::vector<std::string> watchers;
    std::deque<Packet> inbound;
    Time last_arrival{};
  };

  End& end_of(Process& self, Process& peer);
  // Dials if need be. False if nothing listens there, or the link is known to be lost.
  static bool connect(End& end);
  void sever(End& end);
  void carry(End& end, Packet packet);
  static void receive(End& end);

  Clock& clock_;
  Random random_;
  std::vector<Partition> partitions_;
  std::deque<End> ends_;  // In the order of making, since addresses must not decide anything.
  std::map<std::pair<const Process*, const Process*>, End*> index_;
};

}  // namespace baton::sim

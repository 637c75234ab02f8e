#include "kernels/transport/shm_link.hpp"

#include <poll.h>

#include <algorithm>
#include <cassert>
#include <map>
#include <utility>

#include "kernels/transport/shm_wire.hpp"

namespace baton::kernels {
namespace {

class ShmLink final : public KvLink {
 public:
  ShmLink(PrivateSocket socket, ShmLinkSettings settings)
      : socket_(std::move(socket)), settings_(settings), slots_(settings_.buffers) {
    assert(slots_.size() <= most_kv_buffers && std::in_range<std::uint32_t>(settings_.buffer_bytes));
  }

  std::string address() const override { return socket_.address; }
  bool is_on_gpu(const StagingLease& buffer) const override { return buffer.is_ipc(); }

  std::optional<SendBuffer> try_acquire() override { return lease_slot(false); }

  std::optional<SendBuffer> try_acquire_for(const std::string& peer) override {
    const auto connection = outgoing_.find(peer);
    return lease_slot(connection != outgoing_.end() && connection->second.reads_our_gpu);
  }

  void send(const std::string& peer, SendBuffer buffer, std::size_t length, std::uint64_t cookie) override {
    assert(length <= buffer.bytes().size());
    KvOffer offer{.buffer = slot_of(buffer),
                  .length = static_cast<std::uint32_t>(length),
                  .gpu_bytes = static_cast<std::uint32_t>(buffer.is_ipc() ? settings_.buffer_bytes : 0)};
    const std::shared_ptr<SharedMemory> memory =
        buffer.is_ipc() ? slots_[offer.buffer].on_gpu : slots_[offer.buffer].on_host;
    Outgoing& connection = outgoing_[peer];
    connection.transfers.emplace(offer.buffer, Transfer{std::move(buffer), cookie});
    if (!connection.socket) connection.socket = connect(peer);
    if (!connection.socket) return disconnect(peer, "nothing listens there");

    const bool is_new =
        std::exchange(connection.offered[{offer.buffer, memory->is_on_gpu()}], memory).lock() != memory;
    if (!send_note(connection.socket.get(), bytes_of_note(offer), is_new ? memory->descriptor() : -1))
      disconnect(peer, "the connection was closed");
  }

  std::vector<Event> wait() override {
    bool is_woken = false;
    do {
      is_woken = serve_sockets(ended_.empty() ? close_idle_connections() : 0);
    } while (!is_woken && ended_.empty() && landed_.empty());

    std::vector<Event> events;
    for (Transfer& transfer : std::exchange(ended_, {}))
      events.emplace_back(Sent{transfer.cookie, transfer.error.empty(), std::move(transfer.error)});
    for (ReceivedBuffer& buffer : std::exchange(landed_, {})) events.emplace_back(Landed{std::move(buffer)});
    return events;
  }

  void wake() override { doorbell_.ring(); }
  void forget(const std::string& peer) override { disconnect(peer, "the peer was given up"); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Slot {
    std::shared_ptr<SharedMemory> on_host;
    std::shared_ptr<SharedMemory> on_gpu;
    bool is_leased = false;
  };

  struct Transfer {
    SendBuffer buffer;
    std::uint64_t cookie = 0;
    std::string error;
  };

  struct Outgoing {
    Descriptor socket;
    std::map<std::uint32_t, Transfer> transfers;  // The transfers that are not yet released, by slot.
    // The memory that the peer has mapped, by slot and by whether it is on the GPU.
    std::map<std::pair<std::uint32_t, bool>, std::weak_ptr<SharedMemory>> offered;
    bool reads_our_gpu = false;
    Clock::time_point last_release;
  };

  struct Incoming {
    Descriptor socket;
    OfferedBuffers buffers;
  };

  // Leases the first free slot, so that few buffers are ever allocated and they stay in the CPU's cache.
  std::optional<SendBuffer> lease_slot(bool prefers_gpu) {
    const auto slot = std::ranges::find(slots_, false, &Slot::is_leased);
    if (slot == slots_.end()) return std::nullopt;
    if (prefers_gpu && !slot->on_gpu)
      slot->on_gpu = SharedMemory::on_gpu(*settings_.gpu, settings_.buffer_bytes);
    const bool uses_gpu = prefers_gpu && slot->on_gpu;
    if (!uses_gpu && !slot->on_host) {
      slot->on_host = std::make_shared<SharedMemory>("baton-kv", settings_.buffer_bytes);
      if (settings_.gpu != nullptr) slot->on_host->pin_for(*settings_.gpu);
    }
    slot->is_leased = true;
    const auto give_back = [slot](std::byte*) { slot->is_leased = false; };
    return SendBuffer({(uses_gpu ? slot->on_gpu : slot->on_host)->bytes().data(), give_back},
                      settings_.buffer_bytes, uses_gpu);
  }

  Descriptor connect(const std::string& peer) {
    Descriptor socket = socket_.connect(peer);
    if (!socket || settings_.gpu == nullptr) return socket;
    if (!test_pattern_) {
      test_pattern_ = SharedMemory::on_gpu(*settings_.gpu, sizeof(TestPattern));
      if (test_pattern_) settings_.gpu->scatter(test_pattern(), std::array{test_pattern_->bytes()});
    }
    KvOffer offer{.buffer = test_pattern_buffer};
    if (test_pattern_) send_note(socket.get(), bytes_of_note(offer), test_pattern_->descriptor());
    return socket;
  }

  std::uint32_t slot_of(const SendBuffer& buffer) const {
    const auto slot = std::ranges::find_if(slots_, [&](const Slot& each) {
      const std::shared_ptr<SharedMemory>& memory = buffer.is_ipc() ? each.on_gpu : each.on_host;
      return memory && memory->bytes().data() == buffer.bytes().data();
    });
    assert(slot != slots_.end());
    return slot - slots_.begin();
  }

  void disconnect(const std::string& peer, const char* reason) {
    auto connection = outgoing_.extract(peer);
    if (!connection) return;
    for (auto& [slot, transfer] : connection.mapped().transfers) {
      // The peer may still be reading it.
      (transfer.buffer.is_ipc() ? slots_[slot].on_gpu : slots_[slot].on_host).reset();
      transfer.error = reason;
      ended_.push_back(std::move(transfer));
    }
  }

  // Returns the milliseconds until another connection may become idle, or -1 for never.
  int close_idle_connections() {
    const Clock::time_point now = Clock::now();
    std::erase_if(outgoing_, [&](const auto& entry) {
      return entry.second.transfers.empty() && now - entry.second.last_release >= settings_.idle_time;
    });
    const auto is_idle = [](const auto& entry) { return entry.second.transfers.empty(); };
    return std::ranges::any_of(outgoing_, is_idle) ? static_cast<int>(settings_.idle_time.count()) : -1;
  }

  // Sleeps until a socket is ready. Returns whether wake() was called.
  bool serve_sockets(int timeout_ms) {
    std::vector<pollfd> sockets{{doorbell_.descriptor(), POLLIN}, {socket_.listener.get(), POLLIN}};
    for (const auto& [peer, connection] : outgoing_) sockets.push_back({connection.socket.get(), POLLIN});
    for (const auto& connection : incoming_) sockets.push_back({connection->socket.get(), POLLIN});
    if (poll(sockets.data(), sockets.size(), timeout_ms) <= 0) return false;

    auto polled = sockets.begin() + 2;
    std::vector<std::string> broken;
    for (auto& [peer, connection] : outgoing_) {
      if (polled++->revents != 0 && !take_releases(connection)) broken.push_back(peer);
    }
    for (const std::string& peer : broken) disconnect(peer, "the connection was closed");
    for (std::shared_ptr<Incoming>& connection : incoming_) {
      if (polled++->revents != 0 && !take_offers(connection)) connection.reset();
    }
    std::erase(incoming_, nullptr);

    if (sockets[1].revents != 0) {
      while (Descriptor socket = socket_.accept())
        incoming_.emplace_back(
            std::make_shared<Incoming>(Incoming{std::move(socket), OfferedBuffers(settings_.gpu)}));
    }
    if (sockets[0].revents != 0) doorbell_.reset();
    return sockets[0].revents != 0;
  }

  // This function and the next return whether the connection is still good.
  bool take_releases(Outgoing& connection) {
    KvRelease release;
    Descriptor unused;
    while (true) {
      const NoteStatus status = receive_note(connection.socket.get(), bytes_of_note(release), unused);
      if (status != NoteStatus::received) return status == NoteStatus::none_yet;
      if (release.buffer == test_pattern_buffer && test_pattern_) {
        connection.reads_our_gpu = true;
        continue;
      }
      auto transfer = connection.transfers.extract(release.buffer);
      if (!transfer) return false;
      ended_.push_back(std::move(transfer.mapped()));
      connection.last_release = Clock::now();
    }
  }

  bool take_offers(const std::shared_ptr<Incoming>& connection) {
    KvOffer offer;
    while (true) {
      const NoteStatus status = connection->buffers.receive(connection->socket.get(), offer);
      if (status != NoteStatus::received) return status == NoteStatus::none_yet;
      // The lease keeps the memory mapped, however the connection ends.
      const std::shared_ptr<SharedMemory> memory = connection->buffers.memory_of(offer);
      const auto release = [weak = std::weak_ptr(connection), memory, offer](std::byte*) {
        KvRelease note{offer.buffer};
        if (const auto open = weak.lock()) send_note(open->socket.get(), bytes_of_note(note));
      };
      landed_.emplace_back(Buffer(memory->bytes().data(), release), offer.length, memory->is_on_gpu());
    }
  }

  PrivateSocket socket_;
  ShmLinkSettings settings_;
  Doorbell doorbell_;
  std::shared_ptr<SharedMemory> test_pattern_;
  std::vector<Slot> slots_;  // Leases point into it, so it comes before them and never grows.
  std::map<std::string, Outgoing> outgoing_;
  std::vector<std::shared_ptr<Incoming>> incoming_;
  std::vector<Transfer> ended_;  // Their buffers stay leased until their events are given out.
  std::vector<ReceivedBuffer> landed_;
};

}  // namespace

std::unique_ptr<KvLink> make_shm_link(PrivateSocket socket, ShmLinkSettings settings) {
  return std::make_unique<ShmLink>(std::move(socket), settings);
}

}  // namespace baton::kernels

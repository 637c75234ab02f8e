#include "kernels/transport/shm_collective.hpp"

#include <poll.h>
#include <sched.h>
#include <semaphore.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cassert>
#include <chrono>
#include <cstring>
#include <functional>

namespace baton::kernels {
namespace {

// Small enough to stay in a core's cache from the write to the read.
constexpr std::size_t piece_bytes = 128 * 1024;

// Ranks with a core each arrive within microseconds of each other, sooner than a sleeper could wake.
constexpr std::chrono::microseconds spin_time{50};

// What one partner writes and this rank reads. The two pieces take turns: the partner writes piece n + 2 only
// after it has this rank's piece n + 1, which this rank sends after it has read piece n.
struct Inbox {
  sem_t arrived;
  alignas(64) std::array<std::array<float, piece_bytes / sizeof(float)>, 2> pieces;
};

Inbox& inbox_in(const SharedMemory& memory) {
  return *reinterpret_cast<Inbox*>(memory.bytes().data());
}

// In round n, a rank's partner is the rank whose number differs in bit n.
class ShmCollective final : public RemoteCollective {
 public:
  ShmCollective(PrivateSocket socket, int rank, int size)
      : socket_(std::move(socket)), rank_(rank), size_(size), rounds_(std::countr_zero(unsigned(size))) {
    assert(std::has_single_bit(unsigned(size)) && rank >= 0 && rank < size);
    for (Round& round : rounds_) sem_init(&inbox_in(round.ours).arrived, 1, 0);
  }

  std::string address() const override { return socket_.address; }

  void connect(const std::vector<std::string>& addresses) override {
    assert(std::ssize(addresses) == size_);
    for (std::size_t round = 0; round < rounds_.size(); ++round) {
      const int partner = rank_ ^ (1 << round);
      const Descriptor connection = socket_.connect(addresses[partner]);
      const std::array note{static_cast<std::byte>(round)};
      if (!connection || !send_note(connection.get(), note, rounds_[round].ours.descriptor()))
        fail("cannot reach rank " + std::to_string(partner));
    }
    while (!std::ranges::all_of(rounds_, [](const Round& round) { return round.theirs != nullptr; }))
      take_a_partners_inbox();
  }

  // Recursive doubling: each round adds one level of the tree. Addition commutes, so partners get equal bits.
  void all_reduce(std::span<float> values) override {
    constexpr std::size_t piece_values = piece_bytes / sizeof(float);
    throw_if_aborted();
    for (Round& round : rounds_) {
      for (std::size_t start = 0; start < values.size(); start += piece_values) {
        const std::span<float> sums = values.subspan(start, std::min(piece_values, values.size() - start));
        const float* addends = exchange(round, std::as_bytes(sums));
        std::transform(sums.begin(), sums.end(), addends, sums.begin(), std::plus<>());
      }
    }
  }

  // Before each round a rank holds an aligned run of `distance` blocks, and its partner holds the run just
  // before or after it.
  void all_gather(std::span<std::byte> blocks) override {
    assert(blocks.size() % size_ == 0);
    throw_if_aborted();
    int distance = 1;
    for (Round& round : rounds_) {
      const std::size_t run = blocks.size() / size_ * distance;
      const std::span<std::byte> ours = blocks.subspan(rank_ / distance * run, run);
      const std::span<std::byte> theirs = blocks.subspan((rank_ ^ distance) / distance * run, run);
      for (std::size_t start = 0; start < run; start += piece_bytes) {
        const std::size_t length = std::min(piece_bytes, run - start);
        std::memcpy(&theirs[start], exchange(round, ours.subspan(start, length)), length);
      }
      distance *= 2;
    }
  }

  void abort() override {
    aborted_ = true;
    abort_bell_.ring();
    for (Round& round : rounds_) sem_post(&inbox_in(round.ours).arrived);
  }

 private:
  struct Round {
    SharedMemory ours{"baton-collective", sizeof(Inbox)};
    std::shared_ptr<SharedMemory> theirs;
    std::size_t pieces = 0;  // Exchanged so far.
  };

  void take_a_partners_inbox() {
    wait_until_readable(socket_.listener);
    const Descriptor connection = socket_.accept();
    if (!connection) return;
    wait_until_readable(connection);
    std::array<std::byte, 1> note{};
    Descriptor file;
    if (receive_note(connection.get(), note, file) != NoteStatus::received) return;  // As if it never came.
    const auto round = std::to_integer<std::size_t>(note[0]);
    std::shared_ptr<SharedMemory> inbox = SharedMemory::map(file);
    if (round >= rounds_.size() || !inbox || inbox->bytes().size() != sizeof(Inbox))
      fail("cannot map another rank's shared memory");
    rounds_[round].theirs = std::move(inbox);
  }

  void wait_until_readable(const Descriptor& socket) const {
    std::array<pollfd, 2> polled{{{socket.get(), POLLIN}, {abort_bell_.descriptor(), POLLIN}}};
    while (poll(polled.data(), polled.size(), -1) < 0) {
    }
    throw_if_aborted();
  }

  // Returns the partner's piece, which stays until the next exchange.
  const float* exchange(Round& round, std::span<const std::byte> piece) {
    const std::size_t turn = round.pieces++ % 2;
    Inbox& theirs = inbox_in(*round.theirs);
    std::memcpy(theirs.pieces[turn].data(), piece.data(), piece.size());
    sem_post(&theirs.arrived);

    Inbox& ours = inbox_in(round.ours);
    const auto spin_until = std::chrono::steady_clock::now() + spin_time;
    while (sem_trywait(&ours.arrived) != 0) {
      if (std::chrono::steady_clock::now() < spin_until) {
        sched_yield();
      } else if (sem_wait(&ours.arrived) == 0) {
        break;
      }
    }
    throw_if_aborted();
    return ours.pieces[turn].data();
  }

  void throw_if_aborted() const {
    if (aborted_) throw CollectiveError("the group's collective was aborted");
  }

  [[noreturn]] void fail(const std::string& reason) {
    aborted_ = true;
    throw CollectiveError(reason);
  }

  PrivateSocket socket_;
  int rank_;
  int size_;
  std::vector<Round> rounds_;
  std::atomic<bool> aborted_ = false;
  Doorbell abort_bell_;
};

}  // namespace

std::unique_ptr<RemoteCollective> make_shm_collective(PrivateSocket socket, int rank, int size) {
  return std::make_unique<ShmCollective>(std::move(socket), rank, size);
}

}  // namespace baton::kernels

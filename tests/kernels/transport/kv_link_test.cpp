// KV links between real processes, which are killed and frozen in the middle of messages.
#include "kernels/transport/kv_link.hpp"

#include <doctest/doctest.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <span>
#include <thread>
#include <utility>

#include "kernels/transport/shm_link.hpp"
#include "kernels/transport/shm_wire.hpp"
#include "kernels/transport/ucx_devices.hpp"
#include "kernels/transport/ucx_link.hpp"
#include "tests/kernels/transport/child.hpp"
#include "tests/kernels/transport/socket_faults.hpp"

namespace baton::tests {
namespace {

using kernels::KvLink;
using kernels::Landed;
using kernels::Sent;

// More than the kernel's socket buffers take, so a fault usually falls inside a message.
constexpr std::size_t buffer_bytes = 4 << 20;
constexpr int buffers = 2;

// UCX fetches from host memory as it does from a GPU's.
enum class Kind { shared_memory, ucx_eager, ucx_fetched };
Kind kind = Kind::shared_memory;

// Runs the rest of the test case for each of these kinds of link.
void for_kinds(std::initializer_list<Kind> kinds) {
  constexpr std::array names{"shared memory", "UCX, sent eagerly", "UCX, fetched"};
  for (const Kind each : kinds) {
    SUBCASE(names.at(static_cast<int>(each))) {
      kind = each;
    }
  }
}

void for_ucx() {
  for_kinds({Kind::ucx_eager, Kind::ucx_fetched});
}

void for_all_kinds() {
  for_kinds({Kind::shared_memory, Kind::ucx_eager, Kind::ucx_fetched});
}

std::unique_ptr<KvLink> make_link(std::size_t bytes, int count) {
  if (kind == Kind::shared_memory)
    return kernels::make_shm_link(new_private_socket(), {.buffer_bytes = bytes, .buffers = count});
  return kernels::make_ucx_link(bytes, count, {.on_gpu = kind == Kind::ucx_fetched},
                                {.password = 0x0123456789abcdef});
}

// A link that sends and checks messages. Each is a run of one pattern, from the offset in its first byte.
class Rank {
 public:
  Rank() {
    for (std::size_t index = 0; index < 251; ++index) pattern_.push_back(std::byte(index));
    while (pattern_.size() < buffer_bytes + 251) {
      const std::vector<std::byte> copy = pattern_;
      pattern_.insert(pattern_.end(), copy.begin(), copy.end());
    }
  }

  bool try_send(const std::string& peer, int mark, std::size_t length = buffer_bytes) {
    std::optional<kernels::SendBuffer> buffer = link->try_acquire();
    if (!buffer) return false;
    std::memcpy(buffer->bytes().data(), &pattern_[mark], length);
    link->send(peer, std::move(*buffer), length, mark);
    ++in_flight;
    return true;
  }

  void step() {
    for (KvLink::Event& event : link->wait()) {
      if (auto* sent = std::get_if<Sent>(&event)) {
        --in_flight;
        outcomes.push_back(*sent);
      } else {
        kernels::ReceivedBuffer& buffer = std::get<Landed>(event).buffer;
        const std::span<std::byte> bytes = buffer.bytes();
        expect(std::memcmp(bytes.data(), &pattern_[mark_of(buffer)], bytes.size()) == 0, "an intact message");
        held.push_back(std::move(buffer));
      }
    }
  }

  Sent send_and_wait(const std::string& peer, int mark, std::size_t length = buffer_bytes) {
    expect(try_send(peer, mark, length), "a free buffer");
    while (in_flight > 0) step();
    return outcomes.back();
  }

  static int mark_of(const kernels::ReceivedBuffer& buffer) {
    return buffer.bytes().empty() ? 0 : static_cast<int>(buffer.bytes()[0]);
  }

  std::unique_ptr<KvLink> link = make_link(buffer_bytes, buffers);
  int in_flight = 0;
  std::vector<Sent> outcomes;
  std::vector<kernels::ReceivedBuffer> held;

 private:
  std::vector<std::byte> pattern_;
};

[[noreturn]] void receive_forever(const Channel& test) {
  Rank rank;
  test.say(rank.link->address());
  while (true) {
    rank.step();
    rank.held.clear();
  }
}

// Says a line when its first message has landed.
[[noreturn]] void flood(const Channel& test) {
  Rank rank;
  const std::string peer = test.hear();
  expect(rank.send_and_wait(peer, 1).ok, "the first message to land");
  test.say("flooding");
  while (true) {
    while (rank.try_send(peer, 1)) {
    }
    rank.step();
  }
}

// Floods each peer that the test names. At the test's next line, forgets it if that line is "forget", and
// says how the last send ended once all buffers are back. After "send", it sends one message instead.
void send_as_told(const Channel& test) {
  Rank rank;
  while (true) {
    const std::string order = test.hear();
    const std::string peer = test.hear();
    if (order == "flood") {
      std::atomic<bool> told = false;
      std::string ending;
      std::jthread listener([&] {
        ending = test.hear();
        told = true;
        rank.link->wake();
      });
      while (!told) {
        while (rank.try_send(peer, 2)) {
        }
        rank.step();
      }
      if (ending == "forget") rank.link->forget(peer);
      while (rank.in_flight > 0) rank.step();
      test.say("drained");
    } else {
      test.say(rank.send_and_wait(peer, 3).ok ? "ok" : "failed");
    }
  }
}

std::string send_one(const Child& sender, const std::string& peer) {
  sender.say("send");
  sender.say(peer);
  return sender.hear();
}

void pause_for_round(int round) {
  std::this_thread::sleep_for(std::chrono::microseconds(round * 3571 % 20'000));
}

std::ptrdiff_t open_files(const Child& child) {
  const std::filesystem::directory_iterator files("/proc/" + std::to_string(child.pid()) + "/fd");
  return std::distance(begin(files), end(files));
}

TEST_CASE("messages of any length arrive intact, and idle links sleep") {
  for_all_kinds();
  const Child receiver(receive_forever);
  const std::string address = receiver.hear();
  Rank rank;
  for (const std::size_t length : {0UL, 1UL, 8191UL, 65'537UL, 1'000'003UL, buffer_bytes}) {
    const Sent sent = rank.send_and_wait(address, static_cast<int>(length % 200), length);
    CHECK(sent.ok);
    CHECK(sent.cookie == length % 200);
  }
  CHECK(receiver.falls_asleep());
}

TEST_CASE("a receiver that keeps its buffers holds the sender back") {
  for_ucx();
  Rank rank;
  const std::string self = rank.link->address();
  for (int mark = 0; mark < buffers; ++mark) CHECK(rank.send_and_wait(self, mark, 100).ok);
  for (int mark = 0; mark < buffers; ++mark) CHECK(rank.try_send(self, 10 + mark, 100));
  for (int turn = 0; turn < 20; ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    rank.link->wake();
    rank.step();
  }
  CHECK(rank.held.size() == buffers);
  CHECK_FALSE(rank.link->try_acquire());

  rank.held.clear();
  while (rank.in_flight > 0) rank.step();
  REQUIRE(rank.held.size() == buffers);
  CHECK(Rank::mark_of(rank.held[0]) + Rank::mark_of(rank.held[1]) == 21);
}

TEST_CASE("a message that has landed and was let go takes no memory") {
  for_ucx();
  Rank rank;
  const auto allocated_after = [&](int messages, std::size_t length) {
    for (int sent = 0; sent < messages; ++sent) {
      REQUIRE(rank.send_and_wait(rank.link->address(), 1, length).ok);
      rank.held.clear();
    }
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  for (const std::size_t length : {60'000UL, 1'000'000UL}) {
    const std::size_t before = allocated_after(4, length);
    CHECK(allocated_after(64, length) < before + 16 * length);
  }
}

TEST_CASE("no wake is lost") {
  for_kinds({Kind::shared_memory, Kind::ucx_eager});
  const auto link = make_link(64, 1);
  std::atomic<int> woken = 0;
  const int wakes = 50 * fault_rounds();
  const std::jthread waker([&] {
    for (int wake = 0; wake < wakes; ++wake) {
      link->wake();
      woken.wait(wake);
    }
  });
  while (woken < wakes) {
    REQUIRE(link->wait().empty());
    ++woken;
    woken.notify_one();
  }
}

TEST_CASE("a send that cannot land fails with its cause") {
  for_ucx();
  Child receiver([](const Channel& test) {
    const auto small = make_link(64, 1);
    test.say(small->address());
    while (true) small->wait();
  });
  const std::string address = receiver.hear();
  const std::string earlier_link = address.substr(0, address.find('/')) + "/1";
  Rank rank;
  CHECK(rank.send_and_wait("nowhere", 0).error.ends_with("not the address of a KV link"));
  CHECK(rank.send_and_wait(earlier_link, 0, 8).error.ends_with("another has its port"));
  CHECK(rank.send_and_wait(address, 0, 65).error.ends_with("longer than the peer's buffers"));
  CHECK(rank.send_and_wait(address, 0, 64).ok);
  receiver.kill();
  CHECK_FALSE(rank.send_and_wait(address, 0, 64).ok);
  CHECK_FALSE(rank.send_and_wait(address, 0, 64).ok);
}

TEST_CASE("senders that die or freeze in mid-message cost the receiver nothing") {
  for_kinds({Kind::shared_memory, Kind::ucx_eager});
  const Child receiver(receive_forever);
  const std::string address = receiver.hear();
  const Child healthy(send_as_told);
  REQUIRE(send_one(healthy, address) == "ok");
  const std::ptrdiff_t files = open_files(receiver);

  std::deque<Child> senders;  // More of them stay frozen than the receiver has buffers.
  for (int round = 0; round < fault_rounds(); ++round) {
    Child& sender = senders.emplace_back(flood);
    sender.say(address);
    if (round % 4 != 3) sender.hear();  // The others are struck as they start or connect.
    pause_for_round(round);
    if (round % 3 == 2) {
      sender.kill();
    } else {
      sender.freeze();
    }
    REQUIRE(send_one(healthy, address) == "ok");
    if (senders.size() > 8) senders.pop_front();
  }
  senders.clear();
  CHECK(receiver.falls_asleep());
  CHECK(open_files(receiver) == files);
}

TEST_CASE("senders that die in the middle of a fetch cost the receiver nothing") {
  for_kinds({Kind::ucx_fetched});
  const Child receiver(receive_forever);
  const std::string address = receiver.hear();
  const Child healthy(send_as_told);
  for (int round = 0; round < fault_rounds(); ++round) {
    Child sender(flood);
    sender.say(address);
    sender.hear();
    pause_for_round(round);
    if (round % 2 == 1) sender.freeze();
    sender.kill();
    REQUIRE(send_one(healthy, address) == "ok");
  }
  CHECK(receiver.falls_asleep());
}

TEST_CASE("a receiver that dies in mid-message costs the sender nothing, and its successor works") {
  for_all_kinds();
  const Child sender(send_as_told);
  for (int round = 0; round < fault_rounds(); ++round) {
    Child receiver(receive_forever);
    const std::string address = receiver.hear();
    if (round % 3 != 0) REQUIRE(send_one(sender, address) == "ok");
    sender.say("flood");
    sender.say(address);
    pause_for_round(round);
    receiver.kill();
    sender.say(round % 2 == 0 ? "forget" : "wait");
    REQUIRE(sender.hear() == "drained");
    CHECK(send_one(sender, address) == "failed");
  }
  CHECK(sender.falls_asleep());
}

// A link takes two connections. Which side opens the second depends on their ports, hence the attempts.
TEST_CASE("a receiver that dies just after accepting does not crash the sender") {
  for_ucx();
  int connections = 0;
  for (int attempt = 0; attempt < 50 && connections < 2; ++attempt) {
    Child receiver(receive_forever);
    const std::string address = receiver.hear();
    connections = 0;
    after_connect = [&] {
      if (++connections == 2) receiver.kill();
    };
    const bool landed = Rank().send_and_wait(address, 0, 8).ok;
    after_connect = nullptr;
    CHECK(landed == (connections < 2));
  }
  CHECK(connections >= 2);
}

TEST_CASE("a reset in the middle of a write fails that send, and the next one lands") {
  for_ucx();
  const Child receiver(receive_forever);
  const std::string address = receiver.hear();
  Rank rank;
  REQUIRE(rank.send_and_wait(address, 0).ok);
  resets_in_mid_write = true;
  CHECK_FALSE(rank.send_and_wait(address, 1).ok);
  CHECK_FALSE(std::exchange(resets_in_mid_write, false));
  CHECK(rank.send_and_wait(address, 2).ok);
}

TEST_CASE("forgetting a frozen receiver frees the sender, and it is reached again once it thaws") {
  for_all_kinds();
  const Child sender(send_as_told);
  const Child receiver(receive_forever);
  const Child healthy(receive_forever);
  const std::string address = receiver.hear();
  const std::string healthy_address = healthy.hear();
  for (int round = 0; round < fault_rounds(); ++round) {
    sender.say("flood");
    sender.say(address);
    pause_for_round(round);
    receiver.freeze();
    if (round == 1) CHECK(sender.falls_asleep());
    pause_for_round(round / 2);
    sender.say("forget");
    REQUIRE(sender.hear() == "drained");
    REQUIRE(send_one(sender, healthy_address) == "ok");
    receiver.thaw();
    if (round % 2 == 0) REQUIRE(send_one(sender, address) == "ok");
  }
}

TEST_CASE("a link can end while its sends are stuck") {
  for_all_kinds();
  const Child receiver(receive_forever);
  const std::string address = receiver.hear();
  Child sender([&](const Channel& test) {
    Rank rank;
    expect(rank.send_and_wait(address, 0).ok, "a connection");
    test.say("connected");
    test.hear();
    while (rank.try_send(address, 0)) {
    }
  });
  sender.hear();
  receiver.freeze();
  sender.say("go");
  CHECK(sender.join() == 0);
}

TEST_CASE("UCX leaves SIGHUP alone") {
  for_kinds({Kind::ucx_eager});
  const Rank rank;
  struct sigaction action {};
  REQUIRE(sigaction(SIGHUP, nullptr, &action) == 0);
  CHECK((action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
}

TEST_CASE("UCX is given every RDMA port, or those that the operator chose") {
  std::string name = std::filesystem::temp_directory_path() / "baton-rdma-XXXXXX";
  const std::filesystem::path folder = mkdtemp(name.data());
  const kernels::Interface ethernet{.name = "eth0"};
  CHECK(network_devices(ethernet, "", folder / "missing") == "eth0");
  for (const char* port : {"mlx5_0/ports/1", "mlx5_0/ports/2", "mlx5_10/ports/1"})
    std::filesystem::create_directories(folder / port);
  CHECK(network_devices(ethernet, "", folder) == "eth0,mlx5_0:1,mlx5_0:2,mlx5_10:1");
  CHECK(network_devices(ethernet, "ib0", folder) == "eth0,mlx5_0:1,mlx5_0:2,mlx5_10:1");
  CHECK(network_devices(ethernet, "eth1,mlx5_10:1", folder) == "eth0,mlx5_10:1");
  CHECK(network_devices(kernels::interface_with("127.0.0.1"), "", folder) == "lo");
  std::filesystem::remove_all(folder);
}

TEST_CASE("a buffer of shared memory is the sender's again only once the receiver lets go") {
  for_kinds({Kind::shared_memory});
  Rank rank;
  for (int mark = 0; mark < buffers; ++mark) CHECK(rank.try_send(rank.link->address(), mark, 100));
  while (rank.held.size() < buffers) rank.step();
  rank.link->wake();
  rank.step();
  CHECK(rank.outcomes.empty());
  CHECK_FALSE(rank.link->try_acquire());

  rank.held.pop_back();
  while (rank.outcomes.empty()) rank.step();
  CHECK(rank.outcomes.front().ok);
  CHECK(rank.outcomes.front().cookie == buffers - 1);
  CHECK(rank.link->try_acquire());
}

TEST_CASE("a message in shared memory stays as it is when its sender gives up and goes on") {
  for_kinds({Kind::shared_memory});
  Rank receiver;
  auto sender = std::make_unique<Rank>();
  for (int mark = 0; mark < 3 * buffers; ++mark) {
    REQUIRE(sender->try_send(receiver.link->address(), mark, 5000));
    while (std::ssize(receiver.held) <= mark) receiver.step();
    sender->link->forget(receiver.link->address());
    sender->step();
    CHECK(sender->outcomes.back().error == "the peer was given up");
  }
  CHECK(sender->send_and_wait("nowhere", 0).error == "nothing listens there");
  sender.reset();
  for (int mark = 0; mark < 3 * buffers; ++mark) {
    CHECK(Rank::mark_of(receiver.held[mark]) == mark);
    CHECK(receiver.held[mark].bytes().back() == std::byte((mark + 4999) % 251));
  }
}

TEST_CASE("an idle connection is closed, and the next message opens another") {
  for_kinds({Kind::shared_memory});
  const Child receiver(receive_forever);
  const std::string address = receiver.hear();
  const std::ptrdiff_t files = open_files(receiver);
  const Child sender([&](const Channel& test) {
    Rank rank;
    rank.link = kernels::make_shm_link(
        new_private_socket(), {.buffer_bytes = 64, .buffers = 1, .idle_time = std::chrono::milliseconds(20)});
    const std::jthread listener([&] {
      test.hear();
      rank.link->wake();
    });
    test.say(rank.send_and_wait(address, 1, 64).ok ? "ok" : "failed");
    rank.step();
    test.say(rank.send_and_wait(address, 2, 64).ok ? "ok" : "failed");
  });
  REQUIRE(sender.hear() == "ok");
  while (open_files(receiver) > files) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  sender.say("again");
  CHECK(sender.hear() == "ok");
}

TEST_CASE("an offer that does not fit sealed memory ends its connection, and nothing else") {
  for_kinds({Kind::shared_memory});
  const Child receiver(receive_forever);
  const std::string address = receiver.hear();
  const kernels::SharedMemory sealed("test", 100);
  const kernels::Descriptor unsealed(memfd_create("test", 0));
  REQUIRE(ftruncate(unsealed.get(), 100) == 0);
  const auto answer_to = [&](kernels::KvOffer offer, int memory) {
    const kernels::Descriptor connection = new_private_socket().connect(address);
    REQUIRE(kernels::send_note(connection.get(), bytes_of_note(offer), memory));
    pollfd polled{connection.get(), POLLIN};
    poll(&polled, 1, -1);
    kernels::KvRelease release;
    kernels::Descriptor none;
    return receive_note(connection.get(), bytes_of_note(release), none);
  };
  CHECK(answer_to({0, 1}, -1) == kernels::NoteStatus::closed);
  CHECK(answer_to({0, 1}, unsealed.get()) == kernels::NoteStatus::closed);
  CHECK(answer_to({0, 101}, sealed.descriptor()) == kernels::NoteStatus::closed);
  CHECK(answer_to({kernels::most_kv_buffers, 1}, sealed.descriptor()) == kernels::NoteStatus::closed);
  CHECK(answer_to({0, 1}, sealed.descriptor()) == kernels::NoteStatus::received);
}

}  // namespace
}  // namespace baton::tests

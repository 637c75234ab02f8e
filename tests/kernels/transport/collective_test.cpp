// Collectives between real processes.
#include <doctest/doctest.h>

#include <cmath>
#include <deque>
#include <map>
#include <random>
#include <thread>
#include <vector>

#include "kernels/transport/shm_collective.hpp"
#include "tests/kernels/transport/child.hpp"

namespace baton::tests {
namespace {

using kernels::CollectiveError;
using kernels::RemoteCollective;

using RankBody = std::function<void(RemoteCollective&, int rank, const Channel&)>;

// Forks `size` ranks, each of which has connected by the time this returns.
std::deque<Child> start_group(int size, const RankBody& body) {
  std::deque<Child> ranks;
  for (int rank = 0; rank < size; ++rank) {
    ranks.emplace_back([&](const Channel& test) {
      const auto made = kernels::make_shm_collective(new_private_socket(), rank, size);
      RemoteCollective& collective = *made;
      test.say(collective.address());
      std::vector<std::string> addresses(size);
      for (std::string& address : addresses) address = test.hear();
      collective.connect(addresses);
      test.say("connected");
      test.hear();
      body(collective, rank, test);
    });
  }
  for (const Child& rank : ranks) {
    const std::string address = rank.hear();
    for (const Child& peer : ranks) peer.say(address);
  }
  for (const Child& rank : ranks) rank.hear();
  for (const Child& rank : ranks) rank.say("go");
  return ranks;
}

// Magnitudes differ so widely that any other order of addition gives other bits.
std::vector<float> values_of(int rank, std::size_t count) {
  std::minstd_rand random(rank + 1);
  std::vector<float> values(count);
  for (float& value : values) {
    const float fraction = static_cast<float>(random() % 20001) / 10000 - 1;
    value = std::ldexp(fraction, static_cast<int>(random() % 20));
  }
  return values;
}

std::vector<float> tree_sum(int first_rank, int ranks, std::size_t count) {
  if (ranks == 1) return values_of(first_rank, count);
  std::vector<float> sums = tree_sum(first_rank, ranks / 2, count);
  const std::vector<float> right = tree_sum(first_rank + ranks / 2, ranks / 2, count);
  for (std::size_t index = 0; index < count; ++index) sums[index] += right[index];
  return sums;
}

bool is_refused(const std::function<void()>& call) {
  try {
    call();
  } catch (const CollectiveError&) {
    return true;
  }
  return false;
}

// Reduces until the test says a line, which aborts from another thread as a supervisor's word does.
void reduce_until_aborted(RemoteCollective& collective, int, const Channel& test) {
  const std::jthread supervisor([&] {
    test.hear();
    collective.abort();
  });
  std::vector<float> values(100'000);
  while (!is_refused([&] { collective.all_reduce(values); })) {
  }
  expect(is_refused([&] { collective.all_gather({}); }), "later calls to be refused too");
}

TEST_CASE("all_reduce leaves the balanced tree's sum on every rank") {
  for (const int size : {1, 2, 4, 8}) {
    CAPTURE(size);
    std::map<std::size_t, std::vector<float>> sums;
    for (const std::size_t count : {0, 1, 577, 32'768, 70'001}) sums[count] = tree_sum(0, size, count);
    std::deque<Child> ranks = start_group(size, [&](RemoteCollective& collective, int rank, const Channel&) {
      for (const auto& [count, expected] : sums) {
        std::vector<float> values = values_of(rank, count);
        collective.all_reduce(values);
        expect(values == expected, "the tree's sum");
      }
    });
    for (Child& rank : ranks) CHECK(rank.join() == 0);
  }
}

TEST_CASE("all_gather leaves every block on every rank") {
  for (const int size : {1, 2, 4, 8}) {
    CAPTURE(size);
    std::deque<Child> ranks = start_group(size, [&](RemoteCollective& collective, int rank, const Channel&) {
      for (const std::size_t block : {0, 3, 140'001}) {
        std::vector<std::byte> expected(block * size);
        for (std::size_t index = 0; index < expected.size(); ++index)
          expected[index] = std::byte(index % 251);
        std::vector<std::byte> blocks(expected.size());
        std::copy_n(expected.data() + rank * block, block, blocks.data() + rank * block);
        collective.all_gather(blocks);
        expect(blocks == expected, "every block");
      }
    });
    for (Child& rank : ranks) CHECK(rank.join() == 0);
  }
}

TEST_CASE("no wake-up is lost when ranks arrive at random times") {
  std::deque<Child> ranks = start_group(4, [](RemoteCollective& collective, int rank, const Channel&) {
    std::minstd_rand random(rank + 1);
    for (int step = 0; step < 100 * fault_rounds(); ++step) {
      if (random() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 100));
      std::vector<float> values(512, static_cast<float>(step + rank));
      collective.all_reduce(values);
      expect(values.back() == static_cast<float>(4 * step + 6), "this step's sum");
    }
  });
  for (Child& rank : ranks) CHECK(rank.join() == 0);
}

TEST_CASE("ranks sleep while a peer is late, however much they have to send") {
  std::deque<Child> ranks = start_group(8, [](RemoteCollective& collective, int rank, const Channel& test) {
    std::vector<float> values(1'000'000, 1);
    if (rank == 0) test.hear();
    collective.all_reduce(values);
    expect(values.back() == 8, "the sum");
  });
  for (const int partner : {1, 2, 4}) CHECK(ranks[partner].falls_asleep());
  ranks[0].say("arrive");
  for (Child& rank : ranks) CHECK(rank.join() == 0);
}

TEST_CASE("abort ends the wait for a dead or frozen rank") {
  for (int round = 0; round < fault_rounds(); ++round) {
    std::deque<Child> ranks = start_group(4, reduce_until_aborted);
    Child& victim = ranks[round % 4];
    std::this_thread::sleep_for(std::chrono::microseconds(round * 1237 % 5000));
    if (round % 3 == 0) {
      victim.freeze();
    } else {
      victim.kill();
    }
    for (Child& rank : ranks) {
      if (&rank == &victim) continue;
      rank.say("abort");
      CHECK(rank.join() == 0);
    }
  }
}

TEST_CASE("a peer that is already gone, or a garbled address, is an error") {
  const std::string stale = new_private_socket().address;
  for (const std::string& address : {stale, std::string("no such socket"), std::string()}) {
    const auto collective = kernels::make_shm_collective(new_private_socket(), 0, 2);
    CHECK_THROWS_AS(collective->connect({collective->address(), address}), CollectiveError);
  }
}

TEST_CASE("abort ends the wait for a partner that never connects") {
  const kernels::PrivateSocket silent = new_private_socket();
  const auto collective = kernels::make_shm_collective(new_private_socket(), 0, 2);
  kernels::Descriptor connection;
  const std::jthread supervisor([&] {
    while (!(connection = silent.accept())) std::this_thread::yield();
    collective->abort();
  });
  CHECK_THROWS_WITH(collective->connect({collective->address(), silent.address}),
                    "the group's collective was aborted");
}

}  // namespace
}  // namespace baton::tests

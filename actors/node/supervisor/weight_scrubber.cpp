#include "actors/node/supervisor/weight_scrubber.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>
#include <xxhash.h>

#include <ctime>
#include <thread>

#include "actors/protocol/addresses.hpp"

namespace baton::actors {
namespace {

constexpr std::size_t block_bytes = 1 << 20;
// The scrubber takes half a percent of one core, and of the memory's bandwidth no more than that.
constexpr int rest_for_each_unit_of_work = 200;
constexpr std::chrono::seconds pause_between_passes(5);

// Time spent waiting for a core does not count as work.
std::chrono::nanoseconds thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

WeightScrubber::WeightScrubber(int weights) : weights_(weights), buffer_(block_bytes) {
  const auto bytes = static_cast<std::size_t>(lseek(weights, 0, SEEK_END));
  while (checksums_.size() * block_bytes < bytes) checksums_.push_back(checksum_of(checksums_.size()));
}

void WeightScrubber::start(std::unique_ptr<Outbox> outbox) {
  std::thread thread([this, outbox = std::move(outbox)] {
    msg::WeightsDamaged damaged;
    damaged.set_reason(
        fmt::format("the weights in its host's memory have changed since they were loaded, in MiB {} of {}",
                    find_damaged_block() + 1, checksums_.size()));
    outbox->send(node(outbox->process()), std::move(damaged));
  });
  pthread_setname_np(thread.native_handle(), "baton-scrubber");
  thread.detach();
}

// Reading through the descriptor keeps the image out of this process's resident memory.
std::uint64_t WeightScrubber::checksum_of(std::size_t block) {
  const ssize_t bytes = pread(weights_, buffer_.data(), block_bytes, static_cast<off_t>(block * block_bytes));
  return XXH3_64bits(buffer_.data(), std::max<ssize_t>(bytes, 0));
}

// Returns only if it finds one.
std::size_t WeightScrubber::find_damaged_block() {
  while (true) {
    std::this_thread::sleep_for(pause_between_passes);
    for (std::size_t block = 0; block < checksums_.size(); ++block) {
      const auto began = thread_time();
      if (checksum_of(block) != checksums_[block]) return block;
      std::this_thread::sleep_for(rest_for_each_unit_of_work * (thread_time() - began));
    }
  }
}

}  // namespace baton::actors

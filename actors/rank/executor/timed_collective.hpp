// A collective that measures how long its rank waits for the other ranks. The rank that waits least is the
// straggler.
#pragma once

#include <chrono>
#include <memory>
#include <utility>

#include "kernels/collective.hpp"

namespace baton::actors {

class TimedCollective final : public kernels::RemoteCollective {
 public:
  using Clock = std::chrono::steady_clock;

  explicit TimedCollective(std::unique_ptr<kernels::RemoteCollective> inner) : inner_(std::move(inner)) {}

  // The time waited since the last call. A collective that only queues work on a GPU shows no waiting.
  Clock::duration take_waiting_time() { return std::exchange(waited_, {}); }

  void all_reduce(std::span<float> values) override {
    timed([&] { inner_->all_reduce(values); });
  }
  void all_gather(std::span<std::byte> blocks) override {
    timed([&] { inner_->all_gather(blocks); });
  }

  bool is_queued() const override { return inner_->is_queued(); }
  void check() override { inner_->check(); }
  void abort() override { inner_->abort(); }
  std::string address() const override { return inner_->address(); }
  void connect(const std::vector<std::string>& addresses) override { inner_->connect(addresses); }

 private:
  void timed(const auto& call) {
    const Clock::time_point began = Clock::now();
    call();
    waited_ += Clock::now() - began;
  }

  std::unique_ptr<kernels::RemoteCollective> inner_;
  Clock::duration waited_{};
};

}  // namespace baton::actors

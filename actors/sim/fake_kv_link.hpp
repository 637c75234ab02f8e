// The KV transfer worker's link in the simulator. It does the worst that a real link may: transfers overtake
// each other, outlive their sender, and never end by themselves once their target is dead.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "actors/sim/hardware.hpp"
#include "kernels/transport/kv_link.hpp"

namespace baton::sim {

class FakeKvLink final : public kernels::KvLink {
 public:
  // A real worker sleeps in wait(). Here `on_event` tells it when to call that, and `on_wake` stands for
  // wake().
  FakeKvLink(Hardware& hardware, Process& process, Action on_event, Action on_wake);

  std::string address() const override { return address_; }
  bool is_on_gpu(const kernels::StagingLease&) const override { return hardware_.on_gpus; }
  std::optional<kernels::SendBuffer> try_acquire() override;
  void send(const std::string& peer, kernels::SendBuffer buffer, std::size_t length,
            std::uint64_t cookie) override;
  std::vector<Event> wait() override { return std::exchange(events_, {}); }
  void wake() override { on_wake_(); }
  void forget(const std::string& peer) override;

  // Those of transfers that have not ended, and those that the worker has received and not released.
  int buffers_in_use() const { return static_cast<int>(sending_.size()) + received_; }

 private:
  using SharedBuffer = std::shared_ptr<kernels::SendBuffer>;

  void land(const SharedBuffer& buffer, std::size_t length);
  void end_transfer(std::uint64_t cookie, const std::string& error);

  Hardware& hardware_;
  Clock& clock_;
  Process& process_;
  Action on_event_;
  Action on_wake_;
  std::string address_;
  std::size_t buffer_bytes_;
  std::map<std::uint64_t, std::string> sending_;  // The peer of each transfer.
  int received_ = 0;
  std::vector<Event> events_;
};

}  // namespace baton::sim

#include "actors/sim/fake_kv_link.hpp"

#include "actors/rank/executor/kv_transfer_worker.hpp"
#include "actors/rank/executor/staging.hpp"
#include "actors/sim/promise.hpp"

namespace baton::sim {
namespace {

// A buffer is megabytes long, and only its start is ever touched. Reusing buffers spares the allocator from
// mapping and unmapping one for each transfer.
kernels::Buffer take_buffer(std::size_t bytes) {
  using Bytes = std::unique_ptr<std::byte[]>;  // NOLINT(modernize-avoid-c-arrays): a vector would zero them.
  thread_local std::map<std::size_t, std::vector<Bytes>> spares_by_size;
  std::vector<Bytes>& spares = spares_by_size[bytes];
  if (spares.empty()) spares.emplace_back(new std::byte[bytes]);
  kernels::Buffer buffer(spares.back().release(),
                         [&spares](std::byte* start) { spares.emplace_back(start); });
  spares.pop_back();
  return buffer;
}

}  // namespace

FakeKvLink::FakeKvLink(Hardware& hardware, Process& process, Action on_event, Action on_wake)
    : hardware_(hardware),
      clock_(hardware.world.clock()),
      process_(process),
      on_event_(std::move(on_event)),
      on_wake_(std::move(on_wake)),
      address_(std::to_string(hardware.links.size())),
      buffer_bytes_(KvTransferWorker::buffer_bytes(hardware.model.layout())) {
  hardware.links[address_] = this;
}

std::optional<kernels::SendBuffer> FakeKvLink::try_acquire() {
  demand(sending_.size() < staging_buffers, "{} sends from more staging buffers than it has",
         process_.id.name());
  return kernels::SendBuffer(take_buffer(buffer_bytes_), buffer_bytes_);
}

void FakeKvLink::send(const std::string& peer, kernels::SendBuffer buffer, std::size_t length,
                      std::uint64_t cookie) {
  sending_[cookie] = peer;
  const TransferTrouble trouble =
      clock_.now() < hardware_.trouble.until ? hardware_.trouble : TransferTrouble{};
  if (trouble.fails) end_transfer(cookie, "the connection was reset");
  if (!trouble.lands) return;
  FakeKvLink& target = *hardware_.links.at(peer);
  const Duration flight = clock_.between(100us, 3ms) + clock_.between(trouble.delay / 2, trouble.delay);
  const Network& network = hardware_.world.network();
  clock_.after(network.wait_between(process_, target.process_) + flight, target.process_,
               [this, &network, &target, cookie, length,
                sent = std::make_shared<kernels::SendBuffer>(std::move(buffer))] {
                 target.land(sent, length);
                 clock_.after(network.wait_between(target.process_, process_) + clock_.moment(), process_,
                              [this, cookie] { end_transfer(cookie, ""); });
               });
}

void FakeKvLink::forget(const std::string& peer) {
  for (const auto& [cookie, target] : std::map(sending_)) {
    if (target == peer) end_transfer(cookie, "the peer is gone");
  }
}

// The receiver reads the sender's buffer in place, and keeps it alive until it releases the message.
void FakeKvLink::land(const SharedBuffer& buffer, std::size_t length) {
  received_ += 1;
  kernels::Buffer bytes(buffer->bytes().data(), [this, buffer](std::byte*) { received_ -= 1; });
  events_.emplace_back(kernels::Landed{{std::move(bytes), length}});
  on_event_();
}

void FakeKvLink::end_transfer(std::uint64_t cookie, const std::string& error) {
  if (sending_.erase(cookie) == 0) return;
  events_.emplace_back(kernels::Sent{cookie, error.empty(), error});
  on_event_();
}

}  // namespace baton::sim

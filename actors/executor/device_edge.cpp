#include "actors/executor/device_edge.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <thread>

namespace baton::actors {
namespace {

std::unique_ptr<kernels::UcxCollective> make_collective(model::Shard shard) {
  return shard.tp == 1 ? nullptr : std::make_unique<kernels::UcxCollective>(shard.rank, shard.tp);
}

}  // namespace

DeviceEdge::DeviceEdge(std::unique_ptr<Outbox> outbox, const model::Weights& weights,
                       const DeviceSettings& settings)
    : outbox_(std::move(outbox)),
      device_(kernels::make_cpu_device(settings.threads)),
      collective_(make_collective(settings.shard)),
      cache_(*device_, settings.layout, settings.shard, settings.pages),
      runner_(*device_, collective_.get(), weights, cache_, settings.shard, settings.limits),
      stepper_(*outbox_, runner_, collective_.get()),
      courier_(*outbox_, cache_, settings.shard) {
  *member_.mutable_process() = outbox_->process();
  member_.set_kv_address(courier_.address());
  if (collective_) member_.set_collective_address(collective_->address());

  start_thread("baton-steps", [this] {
    steps_.wait();
    steps_.run_pending();
  });
  start_thread("baton-transfers", [this] {
    courier_.wait();
    transfers_.run_pending();
  });
}

void DeviceEdge::on(const msg::Probe&) {
  msg::Heartbeat heartbeat;
  heartbeat.set_progress(runner_.progress());
  outbox_->send(executor(outbox_->process()), std::move(heartbeat));
}

void DeviceEdge::start_thread(const char* name, std::function<void()> turn) {
  std::thread thread([this, turn = std::move(turn)] {
    try {
      for (;;) turn();
    } catch (const std::exception& error) {
      if (collective_) collective_->abort();
      report_failure(*outbox_, outbox_->process(),
                     fmt::format("{} failed: {}", outbox_->process().name(), error.what()));
    }
  });
  pthread_setname_np(thread.native_handle(), name);
  thread.detach();
}

}  // namespace baton::actors

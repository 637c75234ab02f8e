#include "actors/executor/device_edge.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <thread>

#include "actors/executor/staging.hpp"

namespace baton::actors {

DeviceEdge::DeviceEdge(std::unique_ptr<Outbox> outbox, const model::Weights& weights, const HostPool& host,
                       const DeviceSettings& settings)
    : outbox_(std::move(outbox)),
      hardware_(open_hardware(outbox_->process(), settings.processors, settings.network, settings.shard,
                              Courier::buffer_bytes(settings.layout))),
      collective_(hardware_.collective ? std::make_unique<TimedCollective>(std::move(hardware_.collective))
                                       : nullptr),
      cache_(*hardware_.device, settings.layout, settings.shard, settings.pages),
      runner_(*hardware_.device, collective_.get(), weights, cache_, settings.shard, settings.limits),
      grammars_(settings.model_folder, weights.spec().vocab_size,
                [this](std::function<void()> load) { loads_.push(std::move(load)); }),
      stepper_(*outbox_, runner_, collective_.get(), settings.layout.page_tokens, grammars_,
               weights.spec().vocab_size),
      courier_(*outbox_, *hardware_.device, *hardware_.link, cache_, settings.shard, host) {
  *member_.mutable_process() = outbox_->process();
  member_.set_kv_address(courier_.address());
  member_.set_kv_message_bytes(staging_kv_bytes(settings.layout));
  if (collective_) member_.set_collective_address(collective_->address());

  start_thread("baton-steps", [this] {
    if (stepper_.has_running_steps()) {
      steps_.wait_at_most(Stepper::poll_interval);
    } else {
      steps_.wait();
    }
    steps_.run_pending();
    stepper_.report_finished_steps();
  });
  start_thread("baton-transfers", [this] {
    courier_.wait();
    transfers_.run_pending();
    courier_.copy_once_with_host();
  });
  start_thread("baton-grammars", [this] {
    loads_.wait();
    loads_.run_pending();
  });
}

void DeviceEdge::on(const msg::Probe&) {
  msg::Heartbeat heartbeat;
  heartbeat.set_progress(runner_.progress() + hardware_.device->tasks_done());
  outbox_->send(executor(outbox_->process()), std::move(heartbeat));
}

void DeviceEdge::start_thread(const char* name, std::function<void()> turn) {
  std::thread thread([this, turn = std::move(turn)] {
    try {
      hardware_.device->adopt_thread();
      for (;;) turn();
    } catch (const std::exception& error) {
      report_failure(*outbox_, outbox_->process(),
                     fmt::format("{} failed: {}", outbox_->process().name(), error.what()));
      // Last, since NCCL may not return before the supervisor kills this rank.
      if (collective_) collective_->abort();
    }
  });
  pthread_setname_np(thread.native_handle(), name);
  thread.detach();
}

}  // namespace baton::actors

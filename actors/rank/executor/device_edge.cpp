#include "actors/rank/executor/device_edge.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "actors/rank/executor/staging.hpp"
#include "model/forward/kernel_check.hpp"
#include "model/forward/warm_up.hpp"
#include "model/speculation/head_drafter.hpp"

namespace baton::actors {
namespace {

// How often a running step is checked for its end. A GPU has its next step queued meanwhile, so this delays
// tokens and not steps.
constexpr std::chrono::microseconds poll_interval{100};

// A GPU's kernels are checked before its weights load, so that a wrong one shows at once. The check has a
// device of its own, with which all its memory goes.
RankHardware checked_hardware(const msg::Process& self, const model::Spec& spec,
                              const DeviceSettings& settings) {
  const Processors& processors = settings.processors;
  if (!processors.gpus.empty()) {
    spdlog::info("checking the GPU's kernels");
    const auto gpu =
        kernels::make_cuda_device(processors.gpus.at(settings.shard.rank), processors.gpu_kernels);
    model::require_right_kernels(*gpu, spec, settings.layout, settings.shard);
    spdlog::info("loading the weights");
  }
  return open_hardware(self, processors, settings.network, settings.shard,
                       KvTransferWorker::buffer_bytes(settings.layout));
}

}  // namespace

DeviceEdge::DeviceEdge(std::unique_ptr<Outbox> outbox, const model::Weights& weights, const HostPool& host,
                       const DeviceSettings& settings)
    : outbox_(std::move(outbox)),
      limits_(settings.limits),
      vocab_size_(weights.spec().vocab_size),
      hardware_(checked_hardware(outbox_->process(), weights.spec(), settings)),
      collective_(hardware_.collective ? std::make_unique<TimedCollective>(std::move(hardware_.collective))
                                       : nullptr),
      cache_(*hardware_.device, settings.layout, settings.shard, settings.pages),
      runner_(*hardware_.device, collective_.get(), weights, cache_, settings.shard, settings.limits),
      drafter_(make_drafter(weights.spec(), settings)),
      grammars_(settings.model_folder, weights.spec().vocab_size,
                [this](std::function<void()> load) { loads_.push(std::move(load)); }),
      backend_(runner_, collective_.get(), grammars_, vocab_size_, settings.layout, drafter_.get()),
      model_worker_(*outbox_, backend_),
      kv_memory_(*hardware_.device, cache_, PinnedHostPool(host, hardware_.gpu)),
      transfer_worker_(*outbox_, kv_memory_, *hardware_.link, settings.shard) {
  *member_.mutable_process() = outbox_->process();
  member_.set_kv_address(transfer_worker_.address());
  member_.set_kv_message_bytes(staging_kv_bytes(settings.layout));
  if (collective_) member_.set_collective_address(collective_->address());

  start_thread("baton-steps", [this] {
    if (model_worker_.has_running_steps()) {
      steps_.wait_at_most(poll_interval);
    } else {
      steps_.wait();
    }
    steps_.run_pending();
    model_worker_.report_finished_steps();
  });
  start_thread("baton-transfers", [this] {
    transfer_worker_.wait();
    transfers_.run_pending();
    transfer_worker_.copy_once_with_host();
  });
  start_thread("baton-grammars", [this] {
    loads_.wait();
    loads_.run_pending();
  });
}

std::unique_ptr<model::ModelDrafter> DeviceEdge::make_drafter(const model::Spec& spec,
                                                              const DeviceSettings& settings) {
  if (runner_.max_head_drafts() > 0) return std::make_unique<model::HeadDrafter>(runner_);
  if (settings.draft_weights == nullptr) return nullptr;
  const model::Weights& weights = *settings.draft_weights;
  const model::DraftModelShape shape(weights.spec(), settings.layout.streams.front().dtype,
                                     settings.max_sequences, hardware_.gpu != nullptr);
  return std::make_unique<model::DraftModel>(*hardware_.device, collective_.get(), weights, settings.shard,
                                             shape, spec);
}

void DeviceEdge::on(const msg::RunStep& step) {
  steps_.push([this, step] {
    model_worker_.report_finished_steps();
    while (!model_worker_.can_start(step)) {
      std::this_thread::sleep_for(poll_interval);
      model_worker_.report_finished_steps();
    }
    model_worker_.on(step);
  });
}

void DeviceEdge::on(const msg::WarmUp& order) {
  steps_.push([this, order] {
    spdlog::info("warming up, and checking for same bits");
    backend_.connect(order.members());
    msg::WarmedUp warmed;
    warmed.set_batch_variance(model::warm_up(runner_, cache_, limits_, vocab_size_));
    if (drafter_) drafter_->warm_up();
    backend_.take_waiting_time();  // The warm-up's waiting must not count for the first step.
    outbox_->send(executor(outbox_->process()), std::move(warmed));
  });
}

void DeviceEdge::on(const msg::Probe&) {
  msg::Heartbeat heartbeat;
  heartbeat.set_progress(runner_.progress() + hardware_.device->tasks_done());
  heartbeat.set_waits_for_gpu(hardware_.device->has_queued_work());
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

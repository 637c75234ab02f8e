// The executor's edge: a device with the model on it, one thread for steps, one for copies and transfers,
// and one that loads grammars. It is the only part of a rank that blocks or touches device memory.
#pragma once

#include <functional>
#include <memory>

#include "actors/rank/executor/device_kv_memory.hpp"
#include "actors/rank/executor/kv_transfer_worker.hpp"
#include "actors/rank/executor/model_worker.hpp"
#include "actors/rank/executor/rank_hardware.hpp"
#include "actors/rank/executor/runner_backend.hpp"
#include "actors/runtime/task_queue.hpp"
#include "model/forward/runner.hpp"
#include "model/speculation/draft_model.hpp"

namespace baton::actors {

struct DeviceSettings {
  model::CacheLayout layout;
  model::Shard shard;
  model::RunnerLimits limits;
  int pages = 0;
  Processors processors;
  RankNetwork network;
  std::filesystem::path model_folder;
  const model::Weights* draft_weights = nullptr;  // Of the draft model, if this rank runs one.
  int max_sequences = 0;
};

// Its threads never end, so it lives as long as the process.
class DeviceEdge {
 public:
  DeviceEdge(std::unique_ptr<Outbox> outbox, const model::Weights& weights, const HostPool& host,
             const DeviceSettings& settings);

  // The addresses at which other ranks reach this one.
  const msg::Member& member() const { return member_; }
  bool warms_up() const { return hardware_.gpu != nullptr; }

  template <AcceptedBy<StepOrders> Order>
  void on(const Order& order) {
    steps_.push([this, order] { model_worker_.on(order); });
  }

  template <AcceptedBy<KvTransferWorker::Inbox> Order>
  void on(const Order& order) {
    transfers_.push([this, order] { transfer_worker_.on(order); });
    transfer_worker_.wake();
  }

  void on(const msg::RunStep& step);
  void on(const msg::WarmUp& order);
  void on(const msg::Probe& probe);

 private:
  std::unique_ptr<model::ModelDrafter> make_drafter(const model::Spec& spec, const DeviceSettings& settings);
  // Repeats `turn` on a new thread. If that throws, the supervisor takes over.
  void start_thread(const char* name, std::function<void()> turn);

  std::unique_ptr<Outbox> outbox_;
  model::RunnerLimits limits_;
  int vocab_size_;
  RankHardware hardware_;
  std::unique_ptr<TimedCollective> collective_;  // Null when the group has one rank.
  model::KvCache cache_;
  model::Runner runner_;
  std::unique_ptr<model::ModelDrafter> drafter_;
  model::GrammarLibrary grammars_;
  RunnerBackend backend_;
  ModelWorker model_worker_;
  DeviceKvMemory kv_memory_;
  KvTransferWorker transfer_worker_;
  msg::Member member_;
  TaskQueue steps_;
  TaskQueue transfers_;
  TaskQueue loads_;
};

}  // namespace baton::actors

// Stands in for a rank's device edge.
#pragma once

#include <memory>

#include "actors/sim/courier.hpp"
#include "actors/sim/stepper.hpp"

namespace baton::sim {

class Device {
 public:
  Device(Hardware& hardware, Process& process, int pages, model::Shard shard)
      : outbox_(hardware.world.outbox(device_edge(process.id).address)),
        pool_(process.id.name(), pages, hardware.model.kv_heads),
        model_worker_(hardware, process, *outbox_, pool_, shard),
        transfer_worker_(hardware, process, *outbox_, pool_, shard) {
    hardware.devices[&process] = this;
    hardware.world.attach(device_edge(process.id), *this);
  }

  ModelWorker& model_worker() { return model_worker_; }
  KvTransferWorker& transfer_worker() { return transfer_worker_; }

  template <AcceptedBy<StepOrders> Order>
  void on(const Order& order) {
    model_worker_.on(order);
  }

  template <AcceptedBy<KvTransferWorker::Inbox> Order>
  void on(const Order& order) {
    transfer_worker_.on(order);
  }

  void on(const msg::WarmUp& order) { model_worker_.on(order); }

  void on(const msg::Probe&) {
    msg::Heartbeat heartbeat;
    heartbeat.set_progress(model_worker_.progress());
    heartbeat.set_waits_for_gpu(model_worker_.waits_for_gpu());
    outbox_->send(executor(outbox_->process()), std::move(heartbeat));
  }

 private:
  std::unique_ptr<Outbox> outbox_;
  Pool pool_;
  ModelWorker model_worker_;
  KvTransferWorker transfer_worker_;
};

}  // namespace baton::sim

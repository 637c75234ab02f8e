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
        stepper_(hardware, process, *outbox_, pool_, shard),
        courier_(hardware, process, *outbox_, pool_, shard) {
    hardware.devices[&process] = this;
    hardware.world.attach(device_edge(process.id), *this);
  }

  Stepper& stepper() { return stepper_; }
  Courier& courier() { return courier_; }

  template <AcceptedBy<StepOrders> Order>
  void on(const Order& order) {
    stepper_.on(order);
  }

  template <AcceptedBy<Courier::Inbox> Order>
  void on(const Order& order) {
    courier_.on(order);
  }

  void on(const msg::WarmUp& order) { stepper_.on(order); }

  void on(const msg::Probe&) {
    msg::Heartbeat heartbeat;
    heartbeat.set_progress(stepper_.progress());
    heartbeat.set_waits_for_gpu(stepper_.waits_for_gpu());
    outbox_->send(executor(outbox_->process()), std::move(heartbeat));
  }

 private:
  std::unique_ptr<Outbox> outbox_;
  Pool pool_;
  Stepper stepper_;
  Courier courier_;
};

}  // namespace baton::sim

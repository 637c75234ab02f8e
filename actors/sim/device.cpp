#include "actors/sim/device.hpp"

namespace baton::sim {

Device::Device(Hardware& hardware, Process& process, int pages, model::Shard shard)
    : hardware_(hardware),
      clock_(hardware.world.clock()),
      outbox_(hardware.world.outbox(device_edge(process.id).address)),
      pool_(process.id.name(), pages, hardware.model.kv_heads),
      steps_(clock_, process),
      transfers_(clock_, process),
      model_(hardware, process, pool_, shard, steps_, [this] { finish_step(); }),
      memory_(hardware, process, pool_, shard),
      link_(
          hardware, process, [this] { transfer_worker_.wait(); }, [this] { queue_host_copy(); }),
      model_worker_(*outbox_, model_),
      transfer_worker_(*outbox_, memory_, link_, shard) {
  hardware.devices[&process] = this;
  hardware.world.attach(device_edge(process.id), *this);
}

void Device::on(const msg::WarmUp&) {
  steps_.push([this] {
    steps_.work(clock_.between(20ms, 200ms), [this] {
      outbox_->send(executor(outbox_->process()), msg::WarmedUp());
      steps_.next();
    });
  });
}

void Device::on(const msg::OpenSequence& open) {
  const msg::Attempt& attempt = open.job().attempt();
  take_pages(attempt, open.pages(), open.handoff_from());
  for (const int page : open.state_pages()) {
    open.sources().empty() ? pool_.give_filled(page, attempt) : pool_.give(page, attempt);
  }
  steps_.push_quick([this, open] {
    model_.note_open(open);
    model_worker_.on(open);
  });
}

void Device::on(const msg::StartDecode& start) {
  steps_.push_quick([this, start] { model_worker_.on(start); });
}

// The step holds the thread until finish_step(), as a step on a CPU does.
void Device::on(const msg::RunStep& step) {
  for (const msg::Row& row : step.rows()) {
    take_pages(row.attempt(), row.new_pages(), row.first_position());
    for (const int page : row.restore_from()) pool_.lend(page, Pool::Borrower::step, false);
    for (const int page : row.save_to()) pool_.lend(page, Pool::Borrower::step, true);
  }
  steps_.push([this, order = std::make_shared<const msg::RunStep>(step)] {
    model_.note_next_step(order);
    model_worker_.on(*order);
  });
}

void Device::finish_step() {
  model_worker_.report_finished_steps();
  steps_.next();
}

void Device::on(const msg::CloseSequence& close) {
  pool_.close(close.attempt());
  page_counts_.erase(close.attempt());
  steps_.push_quick([this, close] {
    model_worker_.on(close);
    model_.note_close(close.attempt());
  });
}

// The pages before the first that the attempt writes can only have come from the cache.
void Device::take_pages(const msg::Attempt& attempt,
                        const google::protobuf::RepeatedField<std::int32_t>& pages, int writes_from) {
  for (const int page : pages) {
    const bool is_shared = page_counts_[attempt]++ < writes_from / ToyModel::page_tokens;
    is_shared ? pool_.share(page, attempt) : pool_.give(page, attempt);
  }
}

void Device::on(const msg::SendKv& send) {
  queue_copy([this, send] { transfer_worker_.on(send); });
}

void Device::on(const msg::StoreKv& store) {
  queue_copy([this, store] { transfer_worker_.on(store); });
}

void Device::on(const msg::ForgetPeers& forget) {
  transfers_.push_quick([this, forget] { transfer_worker_.on(forget); });
}

void Device::on(const msg::CopyPages& copy) {
  for (const int page : copy.pages()) pool_.lend(page, Pool::Borrower::host_copy, !copy.to_host());
  transfer_worker_.on(copy);
  transfer_worker_.wake();
}

void Device::queue_copy(Action copy) {
  transfers_.push([this, copy = std::move(copy)] {
    transfers_.work(clock_.moment(), [this, copy] {
      copy();
      transfers_.next();
    });
  });
}

// One turn of the real thread's loop. The worker wakes its link if it has more copies, which queues the next.
void Device::queue_host_copy() {
  if (std::exchange(has_queued_host_copy_, true)) return;
  transfers_.push([this] {
    transfers_.work(clock_.between(hardware_.shortest_copy, hardware_.longest_copy),
                    [this] { transfers_.next(); });
  });
  queue_copy([this] {
    has_queued_host_copy_ = false;
    transfer_worker_.copy_once_with_host();
  });
}

void Device::on(const msg::Probe&) {
  msg::Heartbeat heartbeat;
  heartbeat.set_progress(model_.progress());
  heartbeat.set_waits_for_gpu(model_.waits_for_gpu());
  outbox_->send(executor(outbox_->process()), std::move(heartbeat));
}

}  // namespace baton::sim

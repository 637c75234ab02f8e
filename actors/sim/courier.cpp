#include "actors/sim/courier.hpp"

#include <algorithm>

#include "actors/rank/executor/staging.hpp"
#include "actors/sim/device.hpp"
#include "actors/sim/promise.hpp"
#include "model/cache/handoff.hpp"

namespace baton::sim {

KvTransferWorker::KvTransferWorker(Hardware& hardware, Process& process, Outbox& outbox, Pool& pool,
                                   model::Shard shard)
    : hardware_(hardware),
      clock_(hardware.world.clock()),
      process_(process),
      outbox_(outbox),
      pool_(pool),
      shard_(shard),
      layout_(hardware.model.layout()),
      thread_(clock_, process) {}

void KvTransferWorker::on(const msg::SendKv& send) {
  copy_later([this, send] {
    const msg::KvHeader& header = send.header();
    const model::Shard target{send.target_rank(), send.target_tp()};
    const auto parts = model::handoff_parts(layout_, shard_, target);
    Buffer buffer{.header = header, .bytes = model::handoff_bytes(layout_, parts, header.tokens())};
    for (const int page : send.pages()) {
      const std::span<const Cell> cells = pool_.read(page, header.attempt());
      for (const int place : cells_between(shard_, target)) buffer.cells.push_back(cells[place]);
    }
    demand(std::ranges::count(buffer.cells, ToyModel::nan) == 0, "{} handed off a NaN", process_.id.name());
    report_copied(header);
    transmit(send, std::move(buffer));
  });
}

void KvTransferWorker::on(const msg::StoreKv& store) {
  copy_later([this, store] {
    const Buffer buffer = std::move(landed_.at(store.buffer()));
    landed_.erase(store.buffer());
    auto next = buffer.cells.begin();
    const model::Shard source{store.header().source_rank(), store.header().source_tp()};
    for (const int page : store.pages()) {
      const std::span<Cell> cells = pool_.write(page, store.header().attempt());
      for (const int place : cells_between(source, shard_)) cells[place] = *next++;
    }
    report_copied(store.header());
  });
}

void KvTransferWorker::on(const msg::DropKv& drop) {
  landed_.erase(drop.buffer());
}

void KvTransferWorker::on(const msg::ForgetPeers& forget) {
  thread_.push_quick([this, forget] {
    for (const auto& [transfer, target] : std::map(sending_)) {
      if (std::ranges::count(forget.members(), target, &msg::Member::process) > 0) {
        report_sent(transfer, "the peer is gone");
      }
    }
  });
}

void KvTransferWorker::on(const msg::CopyPages& copy) {
  std::vector<std::uint64_t> uses;
  for (const int page : copy.pages()) uses.push_back(pool_.lend(page, !copy.to_host()));
  host_copies_.emplace_back([this, copy, uses] {
    for (int index = 0; index < copy.pages_size(); ++index) {
      copy_page(pool_.borrow(copy.pages(index), uses[index]),
                hardware_.host_slot(process_.id, copy.slots(index)), copy.to_host());
    }
    msg::PagesCopied copied;
    copied.set_ticket(copy.ticket());
    outbox_.send(executor(process_.id), std::move(copied));
  });
  if (host_copies_.size() == 1) queue_host_copy();
}

// One at a time joins the thread's queue, as a real courier takes one a turn.
void KvTransferWorker::queue_host_copy() {
  thread_.push(
      [this] { thread_.work(clock_.between(0s, hardware_.longest_copy), [this] { thread_.next(); }); });
  copy_later([this] {
    host_copies_.front()();
    host_copies_.pop_front();
    if (!host_copies_.empty()) queue_host_copy();
  });
}

void KvTransferWorker::copy_later(Action copy) {
  thread_.push([this, copy = std::move(copy)] {
    thread_.work(clock_.moment(), [this, copy] {
      copy();
      thread_.next();
    });
  });
}

std::vector<int> KvTransferWorker::cells_between(model::Shard source, model::Shard target) const {
  std::vector<int> places;
  for (const model::KvPart& part : model::handoff_parts(layout_, source, target)) {
    for (int token = 0; token < ToyModel::page_tokens; ++token) {
      for (int head = part.first_head; head < part.first_head + part.heads; ++head) {
        places.push_back(token * hardware_.model.kv_heads + head);
      }
    }
  }
  return places;
}

void KvTransferWorker::copy_page(std::span<Cell> page, std::span<Cell> slot, bool to_host) const {
  if (to_host) {
    demand(std::ranges::count(page, ToyModel::nan) == 0, "{} saved a NaN to the host", process_.id.name());
    for (const int place : cells_between(shard_, {})) slot[place] = page[place];
  } else {
    for (const int place : cells_between({}, shard_)) page[place] = slot[place];
  }
}

void KvTransferWorker::transmit(const msg::SendKv& send, Buffer buffer) {
  const std::uint64_t transfer = send.transfer();
  sending_[transfer] = send.header().target();
  demand(sending_.size() <= staging_buffers, "{} sends from more staging buffers than it has",
         process_.id.name());

  const Weather weather = clock_.now() < hardware_.weather.until ? hardware_.weather : Weather{};
  if (weather.fails) report_sent(transfer, "the connection was reset");
  if (!weather.lands) return;
  KvTransferWorker& target = hardware_.device_of(send.header().target()).transfer_worker();
  const Duration flight = clock_.between(100us, 3ms) + clock_.between(weather.delay / 2, weather.delay);
  const Network& network = hardware_.world.network();
  clock_.after(network.wait_between(process_, target.process_) + flight, target.process_,
               [this, &network, &target, transfer, buffer = std::move(buffer)] {
                 target.land(buffer);
                 clock_.after(network.wait_between(target.process_, process_) + clock_.moment(), process_,
                              [this, transfer] { report_sent(transfer, ""); });
               });
}

void KvTransferWorker::land(Buffer buffer) {
  msg::KvLanded landed;
  landed.set_buffer(++landings_);
  *landed.mutable_header() = buffer.header;
  landed.set_bytes(buffer.bytes);
  landed_[landed.buffer()] = std::move(buffer);
  outbox_.send(executor(process_.id), std::move(landed));
}

void KvTransferWorker::report_copied(const msg::KvHeader& header) {
  auto copied = msg::about<msg::KvCopied>(header.attempt());
  copied.set_tokens(header.tokens());
  outbox_.send(executor(process_.id), std::move(copied));
}

void KvTransferWorker::report_sent(std::uint64_t transfer, const std::string& error) {
  if (sending_.erase(transfer) == 0) return;
  msg::KvSent sent;
  sent.set_transfer(transfer);
  sent.set_error(error);
  outbox_.send(executor(process_.id), std::move(sent));
}

}  // namespace baton::sim

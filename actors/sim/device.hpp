// Stands in for a rank's device edge. It runs the production model worker and KV transfer worker, each on a
// simulated thread, over a fake model, fake KV memory and a fake link.
#pragma once

#include <map>
#include <memory>

#include "actors/rank/executor/kv_transfer_worker.hpp"
#include "actors/rank/executor/model_worker.hpp"
#include "actors/sim/fake_kv_link.hpp"
#include "actors/sim/fake_kv_memory.hpp"
#include "actors/sim/fake_model.hpp"

namespace baton::sim {

class Device {
 public:
  Device(Hardware& hardware, Process& process, int pages, model::Shard shard);

  FakeModel& model() { return model_; }
  const FakeKvLink& link() const { return link_; }

  // The pool learns who may touch a page as each order arrives, however much work is queued before that
  // order.
  void on(const msg::WarmUp& order);
  void on(const msg::JoinGroup& join) { model_worker_.on(join); }
  void on(const msg::OpenSequence& open);
  void on(const msg::StartDecode& start);
  void on(const msg::RunStep& step);
  void on(const msg::CloseSequence& close);

  void on(const msg::SendKv& send);
  void on(const msg::StoreKv& store);
  void on(const msg::DropKv& drop) { transfer_worker_.on(drop); }
  void on(const msg::ForgetPeers& forget);
  void on(const msg::CopyPages& copy);

  void on(const msg::Probe& probe);

 private:
  void take_pages(const msg::Attempt& attempt, const google::protobuf::RepeatedField<std::int32_t>& pages,
                  int writes_from);
  void finish_step();
  // Runs it on the transfer thread, where it takes a moment.
  void queue_copy(Action copy);
  void queue_host_copy();

  Hardware& hardware_;
  Clock& clock_;
  std::unique_ptr<Outbox> outbox_;
  Pool pool_;
  Thread steps_;
  Thread transfers_;
  FakeModel model_;
  FakeKvMemory memory_;
  FakeKvLink link_;
  ModelWorker model_worker_;
  KvTransferWorker transfer_worker_;
  std::map<msg::Attempt, int> page_counts_;  // How long each attempt's page table is.
  bool has_queued_host_copy_ = false;
};

}  // namespace baton::sim

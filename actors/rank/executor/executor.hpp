// The executor is the core that drives one device. It passes the leader's orders to the device edge, and
// sends each finished chunk of KV to the hand-off's targets. It lets incoming KV into the pool only if an
// open attempt expects that KV from that sender. It also tracks when no step or copy touches a sequence's
// pages any more.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/executor/outbound.hpp"
#include "actors/runtime/context.hpp"
#include "messages/state.pb.h"
#include "model/cache/cache_layout.hpp"

namespace baton::actors {

class Executor {
 public:
  using Inbox = ExecutorInbox;

  Executor(model::CacheLayout layout, model::Shard shard);

  // From the leader, except that WarmUp comes from the supervisor and WarmedUp from the device.
  void on(Context& context, const msg::WarmUp& order);
  void on(Context& context, const msg::WarmedUp& warmed);
  void on(Context& context, const msg::JoinGroup& join);
  void on(Context& context, const msg::OpenSequence& open);
  void on(Context& context, const msg::StartDecode& start);
  void on(Context& context, const msg::RunStep& step);
  void on(Context& context, const msg::CloseSequence& close);
  void on(Context& context, const msg::CopyPages& copy);

  // From the device.
  void on(Context& context, const msg::StepDone& done);
  void on(Context& context, const msg::KvLanded& landed);
  void on(Context& context, const msg::KvCopied& copied);
  void on(Context& context, const msg::KvSent& sent);
  void on(Context& context, const msg::PagesCopied& copied);
  void on(Context& context, const msg::Heartbeat& heartbeat);

  // From the supervisors.
  void on(Context& context, const msg::Probe& probe);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::EndTransfers& end);

  msg::ExecutorState snapshot() const;
  void restore(const msg::ExecutorState& state);
  msg::Summary summary() const;

 private:
  using HandoffSequence = msg::ExecutorState::Sequence;

  // A range of a hand-off's tokens: [first, end).
  struct Stretch {
    int first = 0;
    int end = 0;
    bool is_state = false;
  };

  Stretch state_stretch() const { return {0, layout_.state_pages * layout_.page_tokens, true}; }
  void expect_kv(Context& context, HandoffSequence& sequence) const;
  bool is_expected(const Context& context, const msg::KvLanded& landed) const;
  void queue_kv(const Context& context, HandoffSequence& sequence, int computed);
  void queue_pieces(const Context& context, const HandoffSequence& sequence, int target_rank,
                    Stretch stretch);
  void send_kv(Context& context);
  void let_go(Context& context, HandoffSequence& sequence);
  void close_once_unused(Context& context, const HandoffSequence& sequence);
  void copy_pages(const HandoffSequence& sequence, const msg::KvHeader& header,
                  google::protobuf::RepeatedField<std::int32_t>& pages) const;

  model::CacheLayout layout_;
  model::Shard shard_;
  std::map<msg::Attempt, HandoffSequence> sequences_;
  std::deque<msg::RunStep> steps_;  // The steps that the device has not finished.
  std::uint64_t steps_done_ = 0;
  // Copies that wait, because this rank has yet to finish the steps that fill their pages.
  std::vector<msg::CopyPages> early_copies_;
  Outbound outbound_;
  msg::DeviceVitals vitals_;
};

}  // namespace baton::actors

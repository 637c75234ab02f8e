#include "actors/rank/executor/executor.hpp"

#include <fmt/core.h>

#include "actors/rank/executor/staging.hpp"
#include "model/cache/handoff.hpp"

namespace baton::actors {
namespace {

Ref<Answers> own_rank(const Context& context) {
  return rank_actor<Answers>(context.process());
}

Ref<DeviceInbox> device(const Context& context) {
  return device_edge(context.process());
}

// A KV header has few bytes to spare, and a process's name, boot and counter identify it without its node.
msg::Process in_brief(msg::Process process) {
  process.clear_node();
  process.clear_node_address();
  return process;
}

// Called for each step or copy that touches the sequence's pages. let_go() undoes it.
void hold(msg::ExecutorState::Sequence& sequence) {
  sequence.set_users(sequence.users() + 1);
}

void note_step(msg::DeviceVitals& vitals, const msg::StepDone& done, Time now) {
  constexpr double memory_seconds = 5;
  const double kept = memory_seconds / (memory_seconds + in_seconds(now - Time(vitals.last_step_at())));
  vitals.set_steps(kept * vitals.steps() + 1);
  vitals.set_seconds(kept * vitals.seconds() + in_seconds(Duration(done.duration())));
  vitals.set_waiting_seconds(kept * vitals.waiting_seconds() + in_seconds(Duration(done.waited())));
  vitals.set_last_step_at(now.count());
}

}  // namespace

Executor::Executor(model::CacheLayout layout, model::Shard shard)
    : layout_(std::move(layout)), shard_(shard) {}

void Executor::on(Context& context, const msg::WarmUp& order) {
  vitals_.set_is_warming_up(true);
  context.send(device(context), order);
}

void Executor::on(Context& context, const msg::WarmedUp& warmed) {
  vitals_.set_is_warming_up(false);
  vitals_.set_batch_variance(warmed.batch_variance());
  context.send(supervisor_of(context.process()), warmed);
}

void Executor::on(Context& context, const msg::JoinGroup& join) {
  context.send(device(context), join);
}

void Executor::on(Context& context, const msg::OpenSequence& open) {
  HandoffSequence& sequence = sequences_[open.job().attempt()];
  *sequence.mutable_attempt() = open.job().attempt();
  sequence.set_prompt_tokens(open.job().tokens().count());
  *sequence.mutable_pages() = open.pages();
  *sequence.mutable_state_pages() = open.state_pages();
  *sequence.mutable_sources() = open.sources();
  *sequence.mutable_targets() = open.targets();
  sequence.set_tokens_sent(open.handoff_from());
  context.send(device(context), open);
  if (!open.sources().empty()) expect_kv(context, sequence);
}

void Executor::on(Context& context, const msg::StartDecode& start) {
  context.send(device(context), start);
}

void Executor::on(Context& context, const msg::RunStep& step) {
  for (const msg::Row& row : step.rows()) {
    HandoffSequence& sequence = sequences_.at(row.attempt());
    sequence.mutable_pages()->MergeFrom(row.new_pages());
    hold(sequence);
  }
  if (steps_.empty()) vitals_.set_working_since(context.now().count());
  steps_.push_back(step);
  context.send(device(context), step);
}

void Executor::on(Context& context, const msg::CloseSequence& close) {
  HandoffSequence& sequence = sequences_.at(close.attempt());
  sequence.set_closing(true);
  outbound_.drop(close.attempt());
  context.send(device(context), close);
  close_once_unused(context, sequence);
}

void Executor::on(Context& context, const msg::CopyPages& copy) {
  if (copy.after_steps() > steps_done_) return early_copies_.push_back(copy);
  context.send(device(context), copy);
}

void Executor::on(Context& context, const msg::PagesCopied& copied) {
  context.send(own_rank(context), copied);
}

void Executor::on(Context& context, const msg::StepDone& done) {
  note_step(vitals_, done, context.now());
  if (shard_.rank == 0) context.send(leader(context.process()), done);
  // No more KV of an overflowed sequence is handed off, from this step or from the next step, which may be
  // running already.
  for (const msg::Attempt& attempt : done.overflowed()) sequences_.at(attempt).clear_targets();
  for (const msg::Row& row : steps_.front().rows()) {
    HandoffSequence& sequence = sequences_.at(row.attempt());
    if (!sequence.targets().empty() && !sequence.closing()) {
      queue_kv(context, sequence, row.first_position() + row.tokens());
    }
    let_go(context, sequence);
  }
  steps_.pop_front();
  steps_done_ += 1;
  steps_.empty() ? vitals_.clear_working_since() : vitals_.set_working_since(context.now().count());
  send_kv(context);
  for (const msg::CopyPages& copy : std::exchange(early_copies_, {})) on(context, copy);
}

void Executor::on(Context& context, const msg::KvLanded& landed) {
  if (!is_expected(context, landed)) {
    msg::DropKv drop;
    drop.set_buffer(landed.buffer());
    return context.send(device(context), std::move(drop));
  }
  HandoffSequence& sequence = sequences_.at(landed.header().attempt());
  hold(sequence);
  msg::StoreKv store;
  store.set_buffer(landed.buffer());
  *store.mutable_header() = landed.header();
  copy_pages(sequence, landed.header(), *store.mutable_pages());
  context.send(device(context), std::move(store));
}

void Executor::on(Context& context, const msg::KvCopied& copied) {
  HandoffSequence& sequence = sequences_.at(copied.attempt());
  if (!sequence.sources().empty()) {
    sequence.set_tokens_missing(sequence.tokens_missing() - copied.tokens());
    if (sequence.tokens_missing() == 0)
      context.send(own_rank(context), msg::about<msg::KvStored>(copied.attempt()));
  }
  let_go(context, sequence);
}

void Executor::on(Context& context, const msg::KvSent& sent) {
  const msg::Attempt attempt = outbound_.finish(sent.transfer());
  if (!sent.error().empty()) {
    outbound_.drop(attempt);
    auto failed = msg::about<msg::HandoffFailed>(attempt);
    failed.set_reason(sent.error());
    context.send(own_rank(context), std::move(failed));
  }
  send_kv(context);
}

void Executor::on(Context& context, const msg::Heartbeat& heartbeat) {
  msg::Heartbeat answer = heartbeat;
  answer.set_working(!steps_.empty() || vitals_.is_warming_up());
  context.send(supervisor_of(context.process()), std::move(answer));
}

void Executor::on(Context& context, const msg::Probe& probe) {
  context.send(device(context), probe);
}

void Executor::on(Context& context, const msg::GroupDown& down) {
  outbound_.forget(down.group());
  msg::ForgetPeers forget;
  *forget.mutable_members() = down.group().members();
  context.send(device(context), std::move(forget));
}

void Executor::on(Context& context, const msg::EndTransfers&) {
  msg::ForgetPeers forget;
  for (std::string& address : outbound_.start_afresh())
    forget.add_members()->set_kv_address(std::move(address));
  if (!forget.members().empty()) context.send(device(context), std::move(forget));
}

void Executor::expect_kv(Context& context, HandoffSequence& sequence) const {
  const int source_tp = sequence.sources_size();
  for (int rank = 0; rank < source_tp; ++rank) {
    for (const Stretch& stretch :
         {Stretch{sequence.tokens_sent(), sequence.prompt_tokens()}, state_stretch()}) {
      if (model::handoff_parts(layout_, {rank, source_tp}, shard_, stretch.is_state).empty()) continue;
      sequence.set_tokens_missing(sequence.tokens_missing() + stretch.end - stretch.first);
    }
  }
  context.send(own_rank(context), msg::about<msg::KvExpected>(sequence.attempt()));
  // With more ranks than heads, some hold no KV at all.
  if (sequence.tokens_missing() == 0)
    context.send(own_rank(context), msg::about<msg::KvStored>(sequence.attempt()));
}

// KV can come from a cancelled attempt, a replaced incarnation or an unknown sender, long after the pages
// that it was meant for have been reused.
bool Executor::is_expected(const Context& context, const msg::KvLanded& landed) const {
  const msg::KvHeader& header = landed.header();
  const auto found = sequences_.find(header.attempt());
  if (found == sequences_.end() || found->second.closing() || found->second.tokens_missing() == 0)
    return false;
  const HandoffSequence& sequence = found->second;

  const bool names_a_source = header.source_tp() == sequence.sources_size() && header.source_rank() >= 0 &&
                              header.source_rank() < header.source_tp();
  if (!names_a_source || header.source() != sequence.sources(header.source_rank()).process()) return false;
  if (header.target() != context.process()) return false;

  const Stretch due =
      header.is_state() ? state_stretch() : Stretch{sequence.tokens_sent(), sequence.prompt_tokens()};
  const bool is_due = header.first_token() >= due.first && header.first_token() % layout_.page_tokens == 0 &&
                      header.tokens() > 0 && header.tokens() <= due.end - header.first_token();
  const auto parts =
      model::handoff_parts(layout_, {header.source_rank(), header.source_tp()}, shard_, header.is_state());
  return is_due && !parts.empty() && landed.bytes() == model::handoff_bytes(layout_, parts, header.tokens());
}

// Full pages are sent while prefill still runs. The last, partly filled page and the model state are sent
// when the prompt ends.
void Executor::queue_kv(const Context& context, HandoffSequence& sequence, int computed) {
  const int end = computed == sequence.prompt_tokens() ? computed : computed - computed % layout_.page_tokens;
  for (int rank = 0; rank < sequence.targets_size(); ++rank) {
    queue_pieces(context, sequence, rank, {sequence.tokens_sent(), end});
    if (computed == sequence.prompt_tokens()) queue_pieces(context, sequence, rank, state_stretch());
  }
  sequence.set_tokens_sent(std::max(end, sequence.tokens_sent()));
}

void Executor::queue_pieces(const Context& context, const HandoffSequence& sequence, int target_rank,
                            Stretch stretch) {
  const auto parts =
      model::handoff_parts(layout_, shard_, {target_rank, sequence.targets_size()}, stretch.is_state);
  if (parts.empty()) return;
  const std::size_t page_bytes = model::handoff_bytes(layout_, parts, layout_.page_tokens);
  const std::size_t piece_bytes = kv_message_bytes(layout_, sequence.targets(target_rank));
  const int piece_tokens = static_cast<int>(piece_bytes / page_bytes) * layout_.page_tokens;
  for (int first = stretch.first; first < stretch.end; first += piece_tokens) {
    msg::SendKv piece;
    msg::KvHeader& header = *piece.mutable_header();
    *header.mutable_attempt() = sequence.attempt();
    *header.mutable_source() = in_brief(context.process());
    header.set_source_rank(shard_.rank);
    header.set_source_tp(shard_.tp);
    *header.mutable_target() = in_brief(sequence.targets(target_rank).process());
    header.set_first_token(first);
    header.set_tokens(std::min(piece_tokens, stretch.end - first));
    header.set_is_state(stretch.is_state);
    piece.set_target_rank(target_rank);
    piece.set_target_tp(sequence.targets_size());
    piece.set_target_address(sequence.targets(target_rank).kv_address());
    copy_pages(sequence, header, *piece.mutable_pages());
    outbound_.add(std::move(piece));
  }
}

void Executor::send_kv(Context& context) {
  while (auto piece = outbound_.start_next()) {
    hold(sequences_.at(piece->header().attempt()));
    context.send(device(context), std::move(*piece));
  }
}

void Executor::let_go(Context& context, HandoffSequence& sequence) {
  sequence.set_users(sequence.users() - 1);
  close_once_unused(context, sequence);
}

void Executor::close_once_unused(Context& context, const HandoffSequence& sequence) {
  if (!sequence.closing() || sequence.users() > 0) return;
  auto closed = msg::about<msg::SequenceClosed>(sequence.attempt());
  sequences_.erase(closed.attempt());
  context.send(own_rank(context), std::move(closed));
}

void Executor::copy_pages(const HandoffSequence& sequence, const msg::KvHeader& header,
                          google::protobuf::RepeatedField<std::int32_t>& pages) const {
  const int first = header.first_token() / layout_.page_tokens;
  const int last = (header.first_token() + header.tokens() - 1) / layout_.page_tokens;
  const auto& all = header.is_state() ? sequence.state_pages() : sequence.pages();
  pages.Add(all.begin() + first, all.begin() + last + 1);
}

msg::ExecutorState Executor::snapshot() const {
  msg::ExecutorState state;
  for (const auto& [attempt, sequence] : sequences_) *state.add_sequences() = sequence;
  state.mutable_steps()->Assign(steps_.begin(), steps_.end());
  *state.mutable_outbound() = outbound_.snapshot();
  *state.mutable_vitals() = vitals_;
  state.set_steps_done(steps_done_);
  state.mutable_early_copies()->Assign(early_copies_.begin(), early_copies_.end());
  return state;
}

void Executor::restore(const msg::ExecutorState& state) {
  for (const HandoffSequence& sequence : state.sequences()) sequences_[sequence.attempt()] = sequence;
  steps_.assign(state.steps().begin(), state.steps().end());
  outbound_.restore(state.outbound());
  vitals_ = state.vitals();
  steps_done_ = state.steps_done();
  early_copies_.assign(state.early_copies().begin(), state.early_copies().end());
}

msg::Summary Executor::summary() const {
  msg::Summary summary;
  summary.set_state(vitals_.is_warming_up() ? "warming up" : "running");
  summary.set_detail(fmt::format("{} steps, {} transfers", steps_.size(), outbound_.sending()));
  *summary.mutable_vitals()->mutable_device() = vitals_;
  summary.set_staging_buffers(outbound_.sending());
  for (const auto& [attempt, sequence] : sequences_) {
    (sequence.closing() ? summary.mutable_closing() : summary.mutable_requests())->Add(attempt.request());
    summary.set_leased_pages(summary.leased_pages() + sequence.pages_size() + sequence.state_pages_size());
  }
  return summary;
}

}  // namespace baton::actors

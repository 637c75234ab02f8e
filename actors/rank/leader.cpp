#include "actors/rank/leader.hpp"

#include <fmt/core.h>

#include <cassert>

#include "actors/rank/pace.hpp"

namespace baton::actors {
namespace {

using Stage = msg::SequenceState;

// One runs and one waits, so the device never waits for its scheduler.
constexpr std::size_t steps_in_flight = 2;

}  // namespace

Leader::Leader(const msg::GroupShape& shape) : shape_(shape), scheduler_(shape) {}

void Leader::on(Context& context, const msg::Attach& attach) {
  const msg::Process& front = context.sender().process();
  if (front.counter() <= front_.counter()) return;  // A dead front's word, overtaken by its successor's.
  if (ranks_.empty()) form_group(context, attach.group());
  close_all(context);
  front_ = front;
  attached_ = true;
  context.watch(front_);
  advance(context);
}

void Leader::on(Context& context, const msg::ReservePages& reserve) {
  if (!is_from_front(context)) return;
  msg::OpenSequence order;
  *order.mutable_job() = reserve.job();
  *order.mutable_sources() = reserve.sources();
  if (Sequence* sequence = open(context, std::move(order))) {
    sequence->stage = Stage::OPENING;
    sequence->planned = sequence->prompt_tokens;
    sequence->tokens_left -= 1;  // Prefill draws the first.
  }
  advance(context);
}

void Leader::on(Context& context, const msg::Prefill& prefill) {
  if (!is_from_front(context)) return;
  msg::OpenSequence order;
  *order.mutable_job() = prefill.job();
  *order.mutable_targets() = prefill.targets();
  if (Sequence* sequence = open(context, std::move(order))) sequence->is_source = !prefill.targets().empty();
  advance(context);
}

void Leader::on(Context& context, const msg::StartDecode& start) {
  Sequence* sequence = find_open(start.attempt());
  if (sequence == nullptr) return;
  assert(sequence->stage == Stage::ARRIVED);
  sequence->stage = Stage::RUNNING;
  broadcast(context, start);
  advance(context);
}

void Leader::on(Context& context, const msg::Release& release) {
  if (find_open(release.attempt()) == nullptr) return;
  close(context, release.attempt());
  advance(context);
}

void Leader::on(Context& context, const msg::StepDone& done) {
  note_step(pace_, steps_.front(), Duration(done.duration()));
  steps_.pop_front();
  for (const msg::Token& token : done.tokens()) commit(context, token);
  if (!steps_.empty()) note_start(steps_.front());
  advance(context);
}

void Leader::on(Context& context, const msg::KvExpected& expected) {
  Sequence* sequence = find_open(expected.attempt());
  if (sequence == nullptr || ++sequence->confirmations < shape_.tp()) return;
  sequence->stage = Stage::RECEIVING;
  *report_.add_news()->mutable_pages_reserved() = msg::about<msg::PagesReserved>(expected.attempt());
  report(context);
}

void Leader::on(Context& context, const msg::KvStored& stored) {
  Sequence* sequence = find_open(stored.attempt());
  if (sequence == nullptr || ++sequence->ranks_stored < shape_.tp()) return;
  sequence->stage = Stage::ARRIVED;
  *report_.add_news()->mutable_kv_arrived() = msg::about<msg::KvArrived>(stored.attempt());
  report(context);
}

void Leader::on(Context& context, const msg::HandoffFailed& failed) {
  if (find_open(failed.attempt()) == nullptr) return;
  *report_.add_news()->mutable_handoff_failed() = failed;
  report(context);
}

void Leader::on(Context& context, const msg::SequenceClosed& closed) {
  if (++scheduler_.find(closed.attempt())->confirmations < shape_.tp()) return;
  scheduler_.erase(closed.attempt());
  advance(context);
}

void Leader::on(Context& context, const msg::PeerDown& down) {
  if (down.process() == front_) {
    attached_ = false;
    close_all(context);
  } else if (down.process().name() != front_name) {
    report_failure(context, down.process(), link_lost(down.process()));
  }
}

void Leader::form_group(Context& context, const msg::Group& group) {
  for (const msg::Member& member : group.members()) {
    ranks_.push_back(member.process());
    if (member.process() != context.process()) context.watch(member.process());
  }
  msg::JoinGroup join;
  *join.mutable_members() = group.members();
  broadcast(context, join);
}

Sequence* Leader::open(Context& context, msg::OpenSequence order) {
  const msg::Attempt& attempt = order.job().attempt();
  *report_.mutable_load()->add_seen() = attempt;
  Sequence* sequence = scheduler_.open(order.job());
  if (sequence == nullptr) {
    *report_.add_news()->mutable_no_room() = msg::about<msg::NoRoom>(attempt);
    return nullptr;
  }
  tell_new_pages(*sequence, *order.mutable_pages());
  broadcast(context, order);
  return sequence;
}

void Leader::close(Context& context, const msg::Attempt& attempt) {
  Sequence& sequence = *scheduler_.find(attempt);
  sequence.stage = Stage::CLOSING;
  sequence.confirmations = 0;
  broadcast(context, msg::about<msg::CloseSequence>(attempt));
}

void Leader::close_all(Context& context) {
  for (const auto& [attempt, sequence] : scheduler_.sequences()) {
    if (!sequence.is_closing()) close(context, attempt);
  }
}

// The step that was in flight when a sequence ended still draws a token for it, which nobody wants.
void Leader::commit(Context& context, const msg::Token& token) {
  Sequence* sequence = find_open(token.attempt());
  if (sequence == nullptr) return;
  *report_.add_news()->mutable_token() = token;
  sequence->tokens_left -= 1;
  if (!sequence->is_source && (token.is_end() || sequence->tokens_left == 0)) close(context, token.attempt());
}

void Leader::advance(Context& context) {
  for (;;) {
    if (const auto victim = scheduler_.grow()) {
      *report_.add_news()->mutable_preempted() = msg::about<msg::Preempted>(*victim);
      close(context, *victim);
    }
    const auto step = steps_.size() < steps_in_flight ? scheduler_.next_step() : std::nullopt;
    if (!step) break;
    if (steps_.empty()) note_start(*step);
    steps_.push_back(*step);
    broadcast(context, *step);
  }
  report(context);
}

void Leader::note_start(const msg::RunStep& step) {
  for (const msg::Row& row : step.rows()) {
    if (row.first_position() > 0) continue;
    *report_.add_news()->mutable_prefill_started() = msg::about<msg::PrefillStarted>(row.attempt());
  }
}

void Leader::report(Context& context) {
  msg::GroupReport report = std::exchange(report_, {});
  if (!attached_) return;
  msg::GroupLoad& load = *report.mutable_load();
  load.set_group(shape_.name());
  load.set_free_pages(scheduler_.pool().available());
  report_pace(pace_, load);
  for (const msg::RunStep& step : steps_) {
    load.set_prompt_tokens_in_flight(load.prompt_tokens_in_flight() + prompt_tokens_in(step));
  }
  for (const auto& [attempt, sequence] : scheduler_.sequences()) {
    if (sequence.is_closing()) continue;
    msg::SequenceLoad& entry = *load.add_sequences();
    entry.set_prompt_left(sequence.prompt_left());
    entry.set_output_left(sequence.tokens_left);
    entry.set_runs_to_limit(sequence.runs_to_limit);
    entry.set_pages(sequence.lease.size());
  }
  context.send(router(front_), std::move(report));
}

template <AcceptedBy<Orders> Order>
void Leader::broadcast(Context& context, const Order& order) const {
  for (const msg::Process& rank : ranks_) {
    if (rank == context.process()) {
      context.send(executor(rank), order);
    } else {
      context.send(rank_actor<FollowerInbox>(rank), order);
    }
  }
}

Sequence* Leader::find_open(const msg::Attempt& attempt) {
  Sequence* sequence = scheduler_.find(attempt);
  return sequence == nullptr || sequence->is_closing() ? nullptr : sequence;
}

msg::LeaderState Leader::snapshot() const {
  msg::LeaderState state;
  *state.mutable_front() = front_;
  state.set_front_attached(attached_);
  state.mutable_ranks()->Assign(ranks_.begin(), ranks_.end());
  state.mutable_steps()->Assign(steps_.begin(), steps_.end());
  *state.mutable_pace() = pace_;
  scheduler_.save(state);
  return state;
}

void Leader::restore(const msg::LeaderState& state) {
  front_ = state.front();
  attached_ = state.front_attached();
  ranks_.assign(state.ranks().begin(), state.ranks().end());
  steps_.assign(state.steps().begin(), state.steps().end());
  pace_ = state.pace();
  scheduler_.restore(state);
}

msg::Summary Leader::summary() const {
  const PagePool& pool = scheduler_.pool();
  msg::Summary summary;
  summary.set_state("running");
  summary.set_detail(fmt::format("{} sequences, {} of {} pages", scheduler_.sequences().size(), pool.leased(),
                                 pool.total()));
  summary.set_leased_pages(pool.leased());
  summary.set_total_pages(pool.total());
  for (const auto& [attempt, sequence] : scheduler_.sequences()) {
    (sequence.is_closing() ? summary.mutable_closing() : summary.mutable_requests())->Add(attempt.request());
  }
  if (!attached_) summary.add_problems("is not attached to the front");
  return summary;
}

}  // namespace baton::actors

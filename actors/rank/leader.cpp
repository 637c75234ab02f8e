#include "actors/rank/leader.hpp"

#include <fmt/core.h>

#include <cassert>

#include "actors/protocol/reservation.hpp"
#include "actors/rank/executor/allows_drafts.hpp"
#include "actors/rank/lent_chunk.hpp"
#include "actors/rank/pace.hpp"
#include "actors/rank/throttle.hpp"

namespace baton::actors {
namespace {

using Stage = msg::SequenceState;

// One step runs while the next is queued, so the device never waits for the scheduler.
constexpr std::size_t steps_in_flight = 2;
// A decode step changes little that admission needs to know, so it is reported only this long after the last
// report.
constexpr Duration report_interval = std::chrono::milliseconds(100);

}  // namespace

Leader::Leader(const msg::GroupShape& shape, const config::HiCache& hicache)
    : shape_(shape), scheduler_(shape), tiers_(scheduler_, shape, hicache), outlets_(shape.name()) {}

void Leader::on(Context& context, const msg::Attach& attach) {
  const msg::Process& coordinator = context.sender().process();
  // A late Attach from a dead or deposed coordinator, which that of its successor has overtaken.
  if (std::pair(attach.group().session(), coordinator.counter()) <=
      std::pair(session_, coordinator_.counter()))
    return;
  close_all(context);
  ranks_.empty() ? form_group(context, attach.group()) : broadcast(context, msg::EndTransfers());
  coordinator_ = coordinator;
  session_ = attach.group().session();
  attached_ = true;
  outlets_.set_window(attach.credit_window());
  context.watch(coordinator_);
  scheduler_.pool().retell_keys();
  advance(context);
}

void Leader::on(Context& context, const msg::ReservePages& reserve) {
  if (!is_from_coordinator(context)) return;
  msg::OpenSequence order;
  *order.mutable_job() = reserve.job();
  *order.mutable_sources() = reserve.sources();
  open(context, std::move(order));
}

void Leader::on(Context& context, const msg::Prefill& prefill) {
  if (!is_from_coordinator(context)) return;
  msg::OpenSequence order;
  *order.mutable_job() = prefill.job();
  *order.mutable_targets() = prefill.targets();
  order.set_handoff_from(prefill.handoff_from());
  open(context, std::move(order));
}

void Leader::on(Context& context, const msg::StartDecode& start) {
  ScheduledSequence* sequence = find_open(start.attempt());
  if (sequence == nullptr) return;
  assert(sequence->stage == Stage::ARRIVED);
  sequence->stage = Stage::RUNNING;
  sequence->keys += start.page_key();
  sequence->awaits_decode_since = context.now();
  msg::StartDecode order = start;
  outlets_.add(*order.mutable_first());
  order.clear_first();
  broadcast(context, order);
  tiers_.publish(context, *sequence, sequence->prompt_tokens, steps_done_);
  advance(context);
}

void Leader::on(Context& context, const msg::Release& release) {
  if (find_open(release.attempt()) == nullptr) return;
  close(context, release.attempt());
  advance(context);
}

void Leader::on(Context& context, const msg::PauseDecode& pause) {
  ScheduledSequence* sequence = find_open(pause.attempt());
  if (sequence == nullptr) return;
  sequence->is_paused = pause.is_paused();
  advance(context);
}

void Leader::on(Context& context, const msg::Credit& credit) {
  const bool was_held_back = outlets_.is_any_without_credit();
  outlets_.on(context, credit);
  if (was_held_back) advance(context);
}

// A KV link may never tell a sender that its peer is gone. So every executor gets the GroupDown, which ends
// its transfers to that group.
void Leader::on(Context& context, const msg::GroupDown& down) {
  if (is_from_coordinator(context)) broadcast(context, down);
}

void Leader::on(Context& context, const msg::FetchKept& fetch) {
  if (!is_from_coordinator(context)) return;
  msg::KeptTokens kept;
  kept.set_number(fetch.number());
  *kept.mutable_gateway() = fetch.gateway();
  *kept.mutable_tokens() = outlets_.kept(fetch.key(), context.now());
  context.send(router(coordinator_), std::move(kept));
}

void Leader::on(Context& context, const msg::FlushCache& flush) {
  tiers_.flush(flush);
  if (flush.keys().empty() && !flush.spares_memory()) drafting_.forget_answers();
  if (flush.number() == 0) tiers_.link().repeat_missed(context, flush);
  msg::LeaderState::Flush& unanswered = flushes_.emplace_back();
  *unanswered.mutable_front() = context.sender().process();
  unanswered.set_number(flush.number());
  unanswered.set_last_ticket(tiers_.link().last_ticket());
  advance(context);
}

// The pages of a closing sequence are published too, so a client that tries again need not start over.
void Leader::on(Context& context, const msg::StepDone& done) {
  drafting_.note(steps_.front(), done, context.now());
  settle_rows(steps_.front(), done);
  note_step(pace_, steps_.front(), Duration(done.duration()));
  cost_.note(done);
  charge_prompts(steps_.front(), Duration(done.duration()));
  steps_done_ += 1;
  for (const msg::Attempt& attempt : done.overflowed()) drop_overflowed(context, attempt);
  for (const msg::Row& row : steps_.front().rows()) {
    tiers_.publish(context, *scheduler_.find(row.attempt()), row, steps_done_);
  }
  steps_.pop_front();
  for (const msg::Token& token : done.tokens()) commit(context, token);
  if (!steps_.empty()) note_start(steps_.front());
  const std::size_t queued = steps_.size();
  plan_steps(context);
  outlets_.send(context, attached_ ? &coordinator_ : nullptr);
  const bool only_decodes =
      done.prompt_tokens() == 0 && steps_.size() > queued && prompt_tokens_in(steps_.back()) == 0;
  if (!only_decodes || !report_.news().empty() || context.now() - reported_at_ >= report_interval)
    report(context);
  answer_flushes(context);
}

void Leader::on(Context& context, const msg::KvExpected& expected) {
  ScheduledSequence* sequence = find_open(expected.attempt());
  if (sequence == nullptr || ++sequence->confirmations < shape_.tp()) return;
  sequence->stage = Stage::RECEIVING;
  auto reserved = msg::about<msg::PagesReserved>(expected.attempt());
  reserved.set_cached_tokens(sequence->hits.device());
  *report_.add_news()->mutable_pages_reserved() = std::move(reserved);
  report(context);
}

void Leader::on(Context& context, const msg::KvStored& stored) {
  ScheduledSequence* sequence = find_open(stored.attempt());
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
  erase(closed.attempt());
  advance(context);
}

void Leader::on(Context& context, const msg::PagesCopied& copied) {
  tiers_.link().on(context, copied);
  advance(context);
}

void Leader::on(Context& context, const msg::ManagerUp& up) {
  tiers_.link().connect(context, up.process());
  advance(context);
}

void Leader::on(Context& context, const msg::Slots& slots) {
  if (const auto copy = tiers_.link().on(context, slots)) broadcast(context, *copy);
  advance(context);
}

void Leader::on(Context& context, const msg::Alarm& alarm) {
  tiers_.link().on(context, alarm);
  advance(context);
}

void Leader::on(Context& context, const msg::PeerDown& down) {
  if (tiers_.link().is_connected_to(down.process())) tiers_.link().disconnect(context);
  if (down.process() == coordinator_) {
    attached_ = false;
    close_all(context);
  } else if (down.process().name() == front_name) {
    lose_gateway(context, down.process());
  } else if (down.process().name() != coordinator_name) {
    report_failure(context, down.process(), link_lost(down.process()));
  }
  advance(context);
}

void Leader::lose_gateway(Context& context, const msg::Process& gateway) {
  for (const msg::Attempt& attempt : outlets_.lose(gateway)) close(context, attempt);
  msg::GatewayLost& lost = *report_.add_news()->mutable_gateway_lost();
  *lost.mutable_gateway() = gateway;
  *lost.mutable_leader() = context.process();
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

void Leader::open(Context& context, msg::OpenSequence order) {
  const msg::Attempt& attempt = order.job().attempt();
  *report_.mutable_load()->add_seen() = attempt;
  if (ScheduledSequence* sequence = scheduler_.open(order.job(), !order.sources().empty())) {
    outlets_.open(context, attempt, order.job().recipient());
    order.mutable_job()->clear_recipient();
    sequence->order = std::move(order);
  } else {
    *report_.add_news()->mutable_no_room() = msg::about<msg::NoRoom>(attempt);
  }
  advance(context);
}

void Leader::begin(Context& context, ScheduledSequence& sequence) {
  msg::OpenSequence order = std::exchange(sequence.order, std::nullopt).value();
  add_pages(sequence.state.pages(), *order.mutable_state_pages());
  if (order.sources().empty()) {
    sequence.stage = Stage::RUNNING;
    sequence.is_source = !order.targets().empty();
    sequence.reports_hits = true;
  } else {
    sequence.stage = Stage::OPENING;
    sequence.tokens_left -= 1;  // The prefill group samples the first token.
    order.set_handoff_from(std::exchange(sequence.planned, sequence.prompt_tokens));
    sequence.tell_pages(pages_for(shape_, sequence.prompt_tokens), *order.mutable_pages());
  }
  broadcast(context, order);
}

void Leader::close(Context& context, const msg::Attempt& attempt, bool is_preempted) {
  ScheduledSequence& sequence = *scheduler_.find(attempt);
  outlets_.close(attempt, context.now());
  if (sequence.order) return scheduler_.erase(attempt);  // No rank has been told of the sequence.
  tiers_.save_last(context, sequence, is_preempted, steps_done_);
  sequence.stage = Stage::CLOSING;
  sequence.confirmations = 0;
  broadcast(context, msg::about<msg::CloseSequence>(attempt));
}

void Leader::close_all(Context& context) {
  std::vector<msg::Attempt> open;
  for (const auto& [attempt, sequence] : scheduler_.sequences()) {
    if (!sequence.is_closing()) open.push_back(attempt);
  }
  for (const msg::Attempt& attempt : open) close(context, attempt);
}

void Leader::drop_overflowed(Context& context, const msg::Attempt& attempt) {
  scheduler_.find(attempt)->is_uncached = true;
  if (find_open(attempt) == nullptr) return;
  auto overflowed = msg::about<msg::Overflowed>(attempt);
  overflowed.set_group(shape_.name());
  *report_.add_news()->mutable_overflowed() = std::move(overflowed);
  close(context, attempt);
}

// Gives each row as many tokens as the ranks have kept, and each sequence the keys of the pages that those
// fill.
void Leader::settle_rows(msg::RunStep& step, const msg::StepDone& done) {
  for (int index = 0; index < done.row_tokens_size(); ++index) {
    msg::Row& row = *step.mutable_rows(index);
    row.set_tokens(done.row_tokens(index));
    scheduler_.find(row.attempt())->planned = row.first_position() + row.tokens();
  }
  for (const msg::Token& token : done.tokens()) {
    if (!token.page_key().empty()) scheduler_.find(token.attempt())->keys += token.page_key();
  }
}

// The step that was in flight when a sequence ended still samples a token for the sequence. That token is
// dropped.
void Leader::commit(Context& context, const msg::Token& token) {
  ScheduledSequence* sequence = find_open(token.attempt());
  if (sequence == nullptr) return;
  msg::Token news = token;
  const bool is_first = std::exchange(sequence->reports_hits, false);
  if (is_first) *news.mutable_hits() = sequence->hits;
  if (outlets_.add(news) || is_first) *report_.add_news()->mutable_token() = std::move(news);
  sequence->tokens_left -= 1;
  sequence->prefill_seconds = 0;
  if (!sequence->is_source && (token.is_end() || sequence->tokens_left == 0)) close(context, token.attempt());
}

// Shares out a step's time by its rows' tokens.
void Leader::charge_prompts(const msg::RunStep& step, Duration duration) {
  const StepTerms work = work_of(step);
  for (const msg::Row& row : step.rows()) {
    if (!row.is_prompt()) continue;
    const double seconds = in_seconds(duration) * row.tokens() / (work.prompt_tokens + work.decode_tokens);
    scheduler_.find(row.attempt())->prefill_seconds += seconds;
    pace_.set_prefill_seconds(pace_.prefill_seconds() + seconds);
  }
}

void Leader::erase(const msg::Attempt& attempt) {
  pace_.set_abandoned_prefill_seconds(pace_.abandoned_prefill_seconds() +
                                      scheduler_.find(attempt)->prefill_seconds);
  scheduler_.erase(attempt);
}

void Leader::advance(Context& context) {
  plan_steps(context);
  outlets_.send(context, attached_ ? &coordinator_ : nullptr);
  report(context);
  answer_flushes(context);
}

void Leader::plan_steps(Context& context) {
  tiers_.finish_fetches();
  hold_for_credit();
  for (;;) {
    while (const auto victim = scheduler_.grow()) {
      *report_.add_news()->mutable_preempted() = msg::about<msg::Preempted>(*victim);
      // Before the victim closes, while its state checkpoint still counts as worth saving.
      tiers_.save_evicted(context, steps_done_);
      close(context, *victim, true);
    }
    tiers_.save_evicted(context, steps_done_);
    ready_the_prompts(context);
    scheduler_.checkpoints().reserve();
    tiers_.save_evicted(context, steps_done_);
    std::optional<msg::RunStep> step = plan_step(context.now());
    if (!step) break;
    drafting_.plan(*step, scheduler_, cost_, context.now(), steps_.empty());
    if (steps_.empty()) note_start(*step);
    broadcast(context, *step);
    steps_.push_back(std::move(*step));
  }
  const auto is_held = [](const auto& entry) { return entry.second.is_held; };
  set_throttled(throttling_, steps_.empty() && std::ranges::any_of(scheduler_.sequences(), is_held),
                context.now());
}

void Leader::hold_for_credit() {
  const bool is_short = outlets_.is_any_without_credit();
  for (auto& [attempt, sequence] : scheduler_.sequences())
    sequence.is_held = is_short && !sequence.is_closing() && !outlets_.has_credit(attempt);
}

// A group that lends its time queues no second step, which a stream that is handed off would have to wait for
// too.
std::optional<msg::RunStep> Leader::plan_step(Time now) {
  if (steps_.size() == steps_in_flight || (!steps_.empty() && allows_drafts(steps_.back())))
    return std::nullopt;
  const std::optional<int> lent = lent_chunk(scheduler_, cost_, shape_.chunk_tokens(), now);
  if (lent && !steps_.empty()) return std::nullopt;
  return scheduler_.next_step(steps_, lent.value_or(shape_.chunk_tokens()));
}

// A flush is answered only once the manager has heard of all earlier saves. The router flushes the manager
// next, and a save that arrived after that would bring flushed pages back.
void Leader::answer_flushes(Context& context) {
  while (!flushes_.empty() && tiers_.link().is_answered_up_to(flushes_.front().last_ticket())) {
    msg::CacheFlushed flushed;
    flushed.set_number(flushes_.front().number());
    context.send(router(flushes_.front().front()), std::move(flushed));
    flushes_.pop_front();
  }
}

// A prompt that reuses, or waits for, the prefix that another prompt is computing counts as started, so
// max_wait no longer applies to it.
void Leader::ready_the_prompts(Context& context) {
  for (auto& [attempt, sequence] : scheduler_.sequences()) {
    if (sequence.order && tiers_.prepare(context, attempt, sequence)) begin(context, sequence);
    if (sequence.prefills() && scheduler_.catch_up(attempt)) note_start(attempt);
  }
}

void Leader::note_start(const msg::RunStep& step) {
  for (const msg::Row& row : step.rows()) {
    if (row.is_prompt()) note_start(row.attempt());
  }
}

void Leader::note_start(const msg::Attempt& attempt) {
  ScheduledSequence* sequence = find_open(attempt);
  if (sequence == nullptr || std::exchange(sequence->has_started, true)) return;
  *report_.add_news()->mutable_prefill_started() = msg::about<msg::PrefillStarted>(attempt);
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

ScheduledSequence* Leader::find_open(const msg::Attempt& attempt) {
  ScheduledSequence* sequence = scheduler_.find(attempt);
  return sequence == nullptr || sequence->is_closing() ? nullptr : sequence;
}

msg::LeaderState Leader::snapshot() const {
  msg::LeaderState state;
  *state.mutable_front() = coordinator_;
  state.set_front_attached(attached_);
  state.mutable_ranks()->Assign(ranks_.begin(), ranks_.end());
  state.mutable_steps()->Assign(steps_.begin(), steps_.end());
  *state.mutable_pace() = pace_;
  *state.mutable_cost() = cost_.snapshot();
  *state.mutable_drafting() = drafting_.snapshot();
  *state.mutable_credit() = throttling_;
  *state.mutable_outlets() = outlets_.snapshot();
  state.set_session(session_);
  state.set_reported_at(reported_at_.count());
  state.set_steps_done(steps_done_);
  *state.mutable_host_link() = tiers_.link().snapshot();
  state.mutable_flushes()->Assign(flushes_.begin(), flushes_.end());
  scheduler_.save(state);
  return state;
}

void Leader::restore(const msg::LeaderState& state) {
  coordinator_ = state.front();
  attached_ = state.front_attached();
  ranks_.assign(state.ranks().begin(), state.ranks().end());
  steps_.assign(state.steps().begin(), state.steps().end());
  pace_ = state.pace();
  cost_.restore(state.cost());
  drafting_.restore(state.drafting());
  throttling_ = state.credit();
  outlets_.restore(state.outlets());
  session_ = state.session();
  reported_at_ = Time(state.reported_at());
  steps_done_ = state.steps_done();
  flushes_.assign(state.flushes().begin(), state.flushes().end());
  scheduler_.restore(state);
  tiers_.link().restore(state.host_link());
}

}  // namespace baton::actors

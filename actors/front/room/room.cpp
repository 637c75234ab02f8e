#include "actors/front/room/room.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "actors/front/room/job.hpp"
#include "actors/protocol/ending.hpp"

namespace baton::actors {
namespace {

using namespace std::chrono_literals;

// A failed transfer is usually the first sign that a group has died. Waiting for the GroupDown keeps the next
// attempt off the dead group, so that one death costs only one attempt.
constexpr Duration wait_for_news = 200ms;

// If prefill had the prompt cached, all of the KV is transferred after the first token. So a long prompt gets
// one more handoff_timeout for every 32,768 tokens.
constexpr int tokens_per_handoff_timeout = 32768;

void note_pages(msg::RoomState::LookingUp& stage, const msg::Process& manager, int pages) {
  auto& found = *stage.mutable_found();
  const auto known = std::ranges::find(found, manager.node(), &msg::HostPages::node);
  if (known != found.end()) found.erase(known);
  if (pages == 0) return;
  msg::HostPages& added = *found.Add();
  added.set_node(manager.node());
  added.set_pages(pages);
}

}  // namespace

Room::Room(const config::Recovery& recovery, const config::HiCache& hicache)
    : recovery_(recovery), hicache_(hicache) {}

void Room::on(Context& context, const msg::Submit& submit) {
  *state_.mutable_request() = submit;
  state_.mutable_emitted()->Swap(state_.mutable_request()->mutable_emitted());
  state_.set_is_paused(submit.is_paused());
  if (submit.has_started()) state_.set_tokens_before(submit.prompt().count() + state_.emitted().count());
  state_.mutable_attempt()->set_front(tag_of_coordinator(context.process()));
  state_.mutable_attempt()->set_request(submit.room());
  state_.mutable_attempt()->set_number(submit.attempts());
  if (submit.has_started()) state_.set_started_at(context.now().count());
  state_.set_arrived_at(context.now().count());
  begin_attempt(context);
}

void Room::on(Context&, const msg::Asked& asked) {
  if (is_current(asked.attempt()) && state_.has_looking_up())
    state_.mutable_looking_up()->set_unfinished(asked.managers());
}

void Room::on(Context& context, const msg::Found& found) {
  if (!is_current(found.attempt()) || !state_.has_looking_up()) return;
  State::LookingUp& stage = *state_.mutable_looking_up();
  note_pages(stage, context.sender().process(), found.pages());
  if (!found.more_to_come()) stage.set_unfinished(stage.unfinished() - 1);
  if (stage.unfinished() == 0) return enqueue(context);
  stage.set_news_by((context.now() + hicache_.patience).count());
  set_alarm(context);
}

void Room::on(Context& context, const msg::ManagerDown& down) {
  if (!state_.has_looking_up()) return;
  note_pages(*state_.mutable_looking_up(), down.process(), 0);
  enqueue(context);
}

void Room::on(Context& context, const msg::Admitted& admitted) {
  if (!is_current(admitted.attempt())) return;
  const std::string& numerics_id = admitted.prefill().shape().numerics_id();
  if (!admitted.has_decode() || admitted.decode().shape().numerics_id() == numerics_id)
    state_.mutable_progress()->set_numerics_id(numerics_id);
  if (!admitted.has_decode()) {
    msg::Prefill prefill;
    *prefill.mutable_job() = job_of(state_, admitted.cached_tokens(), {&admitted.prefill()});
    prefill.mutable_job()->set_max_token_gap(admitted.max_token_gap());
    prefill.mutable_job()->set_is_due(admitted.is_due());
    state_.mutable_progress()->set_is_lent(admitted.max_token_gap() > 0);
    context.send(leader(rank_0_of(admitted.prefill())), std::move(prefill));
    *state_.mutable_generating()->mutable_leader() = rank_0_of(admitted.prefill());
    return enter(context, msg::STAGE_AWAITING_PREFILL);
  }
  msg::ReservePages reserve;
  *reserve.mutable_job() = job_of(state_, 0, {&admitted.prefill(), &admitted.decode()});
  *reserve.mutable_sources() = admitted.prefill().members();
  context.send(leader(rank_0_of(admitted.decode())), std::move(reserve));
  *state_.mutable_reserving()->mutable_prefill() = admitted.prefill();
  *state_.mutable_reserving()->mutable_decode() = admitted.decode();
  state_.mutable_reserving()->set_cached_tokens(admitted.cached_tokens());
  state_.mutable_reserving()->set_is_due(admitted.is_due());
  enter(context, msg::STAGE_RESERVING);
}

void Room::on(Context& context, const msg::Refused& refused) {
  if (is_current(refused.attempt())) end(context, refused.ending());
}

void Room::on(Context& context, const msg::PagesReserved& reserved) {
  if (!is_current(reserved.attempt())) return;
  const State::Reserving groups = state_.reserving();
  msg::Prefill prefill;
  *prefill.mutable_job() = job_of(state_, groups.cached_tokens(), {&groups.prefill()});
  prefill.set_handoff_from(reserved.cached_tokens());
  prefill.mutable_job()->set_max_new_tokens(1);
  prefill.mutable_job()->set_is_due(groups.is_due());
  *prefill.mutable_targets() = groups.decode().members();
  context.send(leader(rank_0_of(groups.prefill())), std::move(prefill));
  *state_.mutable_handing_off()->mutable_prefill() = rank_0_of(groups.prefill());
  *state_.mutable_handing_off()->mutable_decode() = rank_0_of(groups.decode());
  enter(context, msg::STAGE_AWAITING_PREFILL);
}

void Room::on(Context& context, const msg::PrefillStarted& started) {
  if (!is_current(started.attempt())) return;
  if (!state_.has_started_at()) state_.set_started_at(context.now().count());
  state_.clear_start_by();
  enter(context, msg::STAGE_PREFILLING);
  set_alarm(context);
}

void Room::on(Context& context, const msg::KvArrived& arrived) {
  if (!is_current(arrived.attempt()) || !state_.has_handing_off()) return;
  state_.mutable_handing_off()->set_kv_arrived(true);
  state_.set_handed_off(true);
  decode_once_handed_off(context);
}

// The gateway ends a request whose answer is complete. Until it says so, the room waits as for any other
// token, since the last one may yet be lost.
void Room::on(Context& context, const msg::Token& token) {
  if (!is_current(token.attempt())) return;
  note_progress(context, token.position() + 1);
  if (token.is_end() || token.position() + 1 == state_.request().max_new_tokens())
    return await_ending(context);
  enter(context, state_.has_handing_off() ? msg::STAGE_HANDING_OFF : msg::STAGE_DECODING);
  if (!state_.has_handing_off()) return;
  State::HandingOff& stage = *state_.mutable_handing_off();
  *stage.mutable_start()->mutable_attempt() = state_.attempt();
  *stage.mutable_start()->mutable_token() = token.token();
  *stage.mutable_start()->mutable_first() = token;
  stage.mutable_start()->set_page_key(token.page_key());
  if (!stage.has_arrive_by()) stage.set_arrive_by((context.now() + handoff_timeout()).count());
  decode_once_handed_off(context);
}

void Room::on(Context& context, const msg::NoRoom& no_room) {
  if (!is_current(no_room.attempt())) return;
  state_.set_found_no_capacity(true);
  abandon_attempt(context, {});
  retry(context);
}

void Room::on(Context& context, const msg::Preempted& preempted) {
  if (!is_current(preempted.attempt())) return;
  state_.mutable_progress()->set_after_preemption(!state_.is_paused());
  state_.mutable_progress()->set_after_displacement(!state_.is_paused() && preempted.is_for_tenant());
  requeue(context);
}

void Room::on(Context& context, const msg::Overflowed& overflowed) {
  if (!is_current(overflowed.attempt())) return;
  const std::string reason = fmt::format("the model computed a NaN or an infinity on {}", overflowed.group());
  end(context, make_ending(msg::CAUSE_FAILED, reason), overflowed.group());
}

void Room::on(Context& context, const msg::HandoffFailed& failed) {
  if (!is_current(failed.attempt()) || !state_.has_handing_off()) return;
  State::HandingOff& stage = *state_.mutable_handing_off();
  if (!stage.failure().empty()) return;
  stage.set_failure("the KV hand-off failed: " + failed.reason());
  stage.set_arrive_by((context.now() + wait_for_news).count());
  set_alarm(context);
}

void Room::on(Context& context, const msg::GroupDown& down) {
  if (std::ranges::count(leaders(), rank_0_of(down.group())) == 0) return;
  down.is_planned() ? requeue(context) : fail_attempt(context, down.reason());
}

// The leader now sends that gateway's tokens through the router, so this costs the request no attempt.
void Room::on(Context& context, const msg::GatewayLost& lost) {
  if (std::ranges::count(leaders(), lost.leader()) > 0) requeue(context);
}

void Room::on(Context& context, const msg::Recalled& recalled) {
  const std::string failure = state_.recalling().failure();
  if (recalled.emitted().count() > state_.emitted().count()) {
    if (!state_.has_started_at()) state_.set_started_at(context.now().count());
    state_.clear_start_by();
    note_progress(context, recalled.emitted().count());
  }
  *state_.mutable_emitted() = recalled.emitted();
  state_.mutable_request()->set_keys(recalled.keys());
  state_.mutable_request()->set_round(recalled.round());
  failure.empty() ? retry(context) : count_failure(context, failure);
}

void Room::on(Context& context, const msg::Cancel& cancel) {
  const msg::Cause cause = cancel.ending().cause();
  msg::Withdraw withdraw;
  if (is_complete(cause)) {
    if (!state_.request().has_recheck()) withdraw.set_answer_tokens(cancel.answer_tokens());
  } else if (cancel.answer_tokens() == 0 && (cause == msg::CAUSE_HANG_UP || cause == msg::CAUSE_DEADLINE)) {
    const std::int64_t waited_until = state_.has_started_at() ? state_.started_at() : context.now().count();
    withdraw.set_gave_up_after(waited_until - state_.arrived_at());
    withdraw.set_patience(context.now().count() - state_.arrived_at());
  }
  close(context, std::move(withdraw), cancel.answer_tokens());
}

// A request that holds no pages waits for its client without any. One that does keeps them until they are
// needed.
void Room::on(Context& context, const msg::Pause& pause) {
  if (pause.is_paused() == state_.is_paused()) return;
  state_.set_is_paused(pause.is_paused());
  if (state_.has_parked()) return begin_attempt(context);
  if (state_.has_recalling()) return;
  if (leaders().empty()) return requeue(context);
  auto order = msg::about<msg::PauseDecode>(state_.attempt());
  order.set_is_paused(pause.is_paused());
  context.send(leader(leaders().back()), order);
  context.send(admission(context.process()), std::move(order));
  const msg::RequestStage stage = state_.progress().stage();
  if (stage == msg::STAGE_DECODING || stage == msg::STAGE_PAUSED) enter(context, msg::STAGE_DECODING);
}

void Room::on(Context& context, const msg::Alarm&) {
  if (state_.has_start_by() && context.now() >= Time(state_.start_by())) {
    const char* limit = state_.has_started_at() ? "max_resume_wait" : "max_wait";
    return end(context,
               make_ending(msg::CAUSE_OVERLOADED, fmt::format("no group had capacity within {}", limit), 1s));
  }
  if (state_.has_looking_up()) {
    state_.mutable_progress()->set_lookup_cut_short(true);
    return enqueue(context);
  }
  fail_handoff(context);
}

// Two hosts can both reach the front and not each other. The next attempt is then prefilled where it decodes.
void Room::fail_handoff(Context& context) {
  state_.set_avoids_handoff(state_.handing_off().prefill().node() != state_.handing_off().decode().node());
  state_.set_handed_off(false);
  for (const msg::Process& rank_0 : leaders())
    state_.mutable_progress()->add_failed_handoff(std::string(group_of(rank_0)));
  const std::string failure = state_.handing_off().failure();
  fail_attempt(context, failure.empty() ? "the KV hand-off took longer than handoff_timeout" : failure);
}

void Room::begin_attempt(Context& context) {
  if (state_.is_paused()) return park(context);
  state_.mutable_attempt()->set_number(state_.attempt().number() + 1);
  if (limits().enabled() && !state_.has_start_by()) {
    // The wait for the gateway's workers counts too, but never leaves less than a fifth of max_wait.
    const std::int64_t first_wait =
        std::max(limits().max_wait() - state_.request().waited(), limits().max_wait() / 5);
    const Duration wait(state_.has_started_at() ? limits().max_resume_wait() : first_wait);
    state_.set_start_by((context.now() + wait).count());
  }
  const bool has_host_tier = hicache_.host_size > 0 || hicache_.is_on_other_nodes;
  const bool may_hit = has_host_tier && !state_.request().keys().empty();
  may_hit ? look_up(context) : enqueue(context);
}

// The gateway's edge bounds how long a client may keep its request paused.
void Room::park(Context& context) {
  state_.mutable_parked();
  state_.clear_start_by();
  set_alarm(context);
  enter(context, msg::STAGE_PAUSED);
}

void Room::look_up(Context& context) {
  Duration longest = hicache_.max_storage_wait;
  if (limits().enabled()) longest = std::min(longest, Duration(limits().max_wait()) / 5);
  state_.mutable_looking_up()->set_news_by((context.now() + hicache_.patience).count());
  state_.mutable_looking_up()->set_unfinished(1);
  state_.mutable_looking_up()->set_done_by((context.now() + longest).count());
  set_alarm(context);
  enter(context, msg::STAGE_LOOKING_UP);

  auto lookup = msg::about<msg::Lookup>(state_.attempt());
  lookup.set_keys(state_.request().keys());
  lookup.set_tokens(state_.request().prompt().count() + state_.emitted().count());
  lookup.set_read_for(longest.count());
  context.send(router(context.process()), std::move(lookup));
}

void Room::enqueue(Context& context) {
  auto enqueue = msg::about<msg::Enqueue>(state_.attempt());
  enqueue.set_keys(state_.request().keys());
  *enqueue.mutable_host_pages() = state_.looking_up().found();
  enqueue.set_prompt_tokens(state_.request().prompt().count() + state_.emitted().count());
  enqueue.set_max_new_tokens(tokens_left(state_));
  enqueue.set_runs_to_limit(state_.request().runs_to_limit());
  enqueue.set_priority(state_.request().priority());
  if (state_.has_start_by()) enqueue.set_start_by(state_.start_by());
  enqueue.set_resumed(state_.attempt().number() > 1);
  enqueue.set_found_no_capacity(state_.found_no_capacity());
  enqueue.set_avoids_handoff(state_.avoids_handoff());
  enqueue.set_suspect(is_suspect());
  enqueue.set_is_extra(state_.request().is_extra());
  if (state_.request().has_recheck()) *enqueue.mutable_recheck() = state_.request().recheck();
  if (state_.request().has_tenant()) {
    *enqueue.mutable_tenant() = state_.request().tenant();
    enqueue.set_has_started(state_.has_started_at());
  }
  *enqueue.mutable_needs() = state_.request().needs();
  context.send(admission(context.process()), std::move(enqueue));
  state_.mutable_queued();
  enter(context, msg::STAGE_QUEUED);
  set_alarm(context);
}

// The first token is also the last, so no decode group is needed.
void Room::await_ending(Context& context) {
  if (!state_.has_handing_off()) return;
  const State::HandingOff stage = state_.handing_off();
  context.send(leader(stage.decode()), msg::about<msg::Release>(state_.attempt()));
  *state_.mutable_generating()->mutable_leader() = stage.prefill();
  set_alarm(context);
}

// Decode starts only when both the KV and the first token have arrived, and never on a timer. The prefill
// group holds its pages until then.
void Room::decode_once_handed_off(Context& context) {
  const State::HandingOff stage = state_.handing_off();
  if (stage.kv_arrived() && stage.has_start()) {
    context.send(leader(stage.decode()), stage.start());
    context.send(leader(stage.prefill()), msg::about<msg::Release>(state_.attempt()));
    *state_.mutable_generating()->mutable_leader() = stage.decode();
    enter(context, msg::STAGE_DECODING);
  }
  set_alarm(context);
}

// `tokens` is the length of the answer so far.
void Room::note_progress(Context& context, int tokens) {
  state_.set_found_no_capacity(false);
  if (tokens < state_.emitted_at_failure() + tokens_that_clear) return;
  if (is_suspect()) context.send(admission(context.process()), msg::about<msg::Cleared>(state_.attempt()));
  state_.set_failures(0);
}

void Room::requeue(Context& context) {
  fail_attempt(context, {});
}

// An empty reason is for an attempt that ends without having failed.
void Room::fail_attempt(Context& context, const std::string& reason) {
  const bool may_have_tokens = state_.has_handing_off() || state_.has_generating();
  abandon_attempt(context, {});
  if (!may_have_tokens) return reason.empty() ? retry(context) : count_failure(context, reason);
  state_.mutable_recalling()->set_failure(reason);
  set_alarm(context);
  msg::Recall recall;
  recall.set_request(state_.request().request());
  recall.set_round(state_.request().round());
  context.send(gateway(state_.request().gateway()), std::move(recall));
}

// A recheck has only one attempt, so that one group computes all of it.
void Room::retry(Context& context) {
  state_.request().has_recheck() ? end(context, make_ending(msg::CAUSE_DEFERRED)) : begin_attempt(context);
}

void Room::count_failure(Context& context, const std::string& reason) {
  state_.set_failures(state_.failures() + 1);
  state_.set_emitted_at_failure(state_.emitted().count());
  state_.mutable_progress()->set_after_failure(true);
  if (state_.failures() < recovery_.max_attempts) return retry(context);
  end(context,
      make_ending(msg::CAUSE_FAILED, fmt::format("{}, and the request has no attempt left (max_attempts "
                                                 "is {})",
                                                 reason, recovery_.max_attempts)));
}

void Room::abandon_attempt(Context& context, msg::Withdraw withdraw) {
  for (const msg::Process& rank_0 : leaders()) {
    context.send(leader(rank_0), msg::about<msg::Release>(state_.attempt()));
  }
  *withdraw.mutable_attempt() = state_.attempt();
  if (state_.has_handed_off()) withdraw.set_handed_off(state_.handed_off());
  state_.clear_handed_off();
  context.send(admission(context.process()), std::move(withdraw));
}

void Room::end(Context& context, msg::Ending ending, const std::string& overflowed_on) {
  const bool is_refused =
      ending.cause() == msg::CAUSE_RATE_LIMITED ||
      (ending.cause() == msg::CAUSE_OVERLOADED && ending.shortage() == msg::SHORTAGE_CLUSTER);
  if (is_refused && state_.request().is_extra() && state_.emitted().count() == 0)
    ending.set_cause(msg::CAUSE_DEFERRED);
  msg::Ended ended;
  ended.set_request(state_.request().request());
  ended.set_round(state_.request().round());
  ended.set_answer_tokens(state_.emitted().count());
  *ended.mutable_ending() = std::move(ending);
  ended.set_overflowed_on(overflowed_on);
  // The router hears first, since the gateway may submit the request again.
  close(context, {}, 0);
  context.send(gateway(state_.request().gateway()), std::move(ended));
}

// `answer_tokens` is the gateway's count, if it has given one.
void Room::close(Context& context, msg::Withdraw withdraw, int answer_tokens) {
  if (state_.request().has_tenant()) {
    const int tokens = state_.request().prompt().count() + std::max(answer_tokens, state_.emitted().count());
    withdraw.set_used_tokens(state_.has_started_at() || answer_tokens > 0 ? tokens - state_.tokens_before()
                                                                          : 0);
  }
  abandon_attempt(context, std::move(withdraw));
  msg::Ended ended;
  ended.set_request(state_.request().room());
  context.send(router(context.process()), std::move(ended));
  context.stop();
}

void Room::enter(Context& context, msg::RequestStage stage) {
  if (stage == msg::STAGE_DECODING && state_.is_paused()) stage = msg::STAGE_PAUSED;
  if (state_.has_generating() && state_.progress().stage() == stage) return;
  msg::Progress progress = std::exchange(*state_.mutable_progress(), {});
  state_.mutable_progress()->set_stage(stage);
  progress.set_request(state_.request().request());
  progress.set_round(state_.request().round());
  progress.set_attempt(state_.attempt().number());
  progress.set_room(state_.request().room());
  progress.set_stage(stage);
  for (const msg::Process& rank_0 : leaders()) progress.add_groups(std::string(group_of(rank_0)));
  context.send(gateway(state_.request().gateway()), std::move(progress));
}

void Room::set_alarm(Context& context) const {
  std::optional<Time> earliest;
  const auto consider = [&](std::int64_t time) {
    earliest = std::min(earliest.value_or(Time::max()), Time(time));
  };
  if (state_.has_start_by()) consider(state_.start_by());
  if (state_.has_looking_up())
    consider(std::min(state_.looking_up().news_by(), state_.looking_up().done_by()));
  if (state_.handing_off().has_arrive_by()) consider(state_.handing_off().arrive_by());
  context.set_alarm(earliest);
}

Duration Room::handoff_timeout() const {
  const int tokens = state_.request().prompt().count() + state_.emitted().count();
  return recovery_.handoff_timeout * (1 + tokens / tokens_per_handoff_timeout);
}

// The leaders of the groups that the current attempt still needs.
std::vector<msg::Process> Room::leaders() const {
  switch (state_.stage_case()) {
    case State::kReserving:
      return {rank_0_of(state_.reserving().prefill()), rank_0_of(state_.reserving().decode())};
    case State::kHandingOff:
      return {state_.handing_off().prefill(), state_.handing_off().decode()};
    case State::kGenerating:
      return {state_.generating().leader()};
    default:
      return {};
  }
}

msg::Summary Room::summary() const {
  msg::Summary summary;
  summary.set_state(State::descriptor()->FindFieldByNumber(state_.stage_case())->name());
  summary.set_detail(fmt::format("{}, attempt {}, from token {}", state_.request().name(),
                                 state_.attempt().number(), state_.emitted().count()));
  summary.add_requests(state_.request().room());
  return summary;
}

}  // namespace baton::actors

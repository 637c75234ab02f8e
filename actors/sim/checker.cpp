#include "actors/sim/checker.hpp"

#include <algorithm>
#include <ranges>

#include "actors/protocol/capabilities.hpp"
#include "actors/protocol/ending.hpp"
#include "actors/protocol/payload.hpp"
#include "actors/sim/promise.hpp"
#include "messages/state.pb.h"

namespace baton::sim {
namespace {

using Checked =
    Accepts<msg::Submit, msg::Prefill, msg::PrefillStarted, msg::Preempted, msg::Tokens, msg::Ended,
            msg::Standby, msg::Recalled, msg::Answered, msg::Blame, msg::StartProcess, msg::GroupDown,
            msg::GroupVacated, msg::Failed, msg::Parted, msg::ReservePages, msg::StepDone, msg::FlushCache,
            msg::CacheFlushed, msg::TurnedAway, msg::Pause, msg::Admitted, msg::GroupUp, msg::Assign>;

// For a few turns of a few actors.
constexpr Duration slack = 60ms;

bool is_room(const msg::Address& address) {
  return address.path().starts_with("front/room/");
}

bool is_edge(const msg::Address& address) {
  return address.path().ends_with("/http");
}

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  messages += other.messages;
  tokens += other.tokens;
  restarts += other.restarts;
  sessions_lost += other.sessions_lost;
  elections += other.elections;
  two_coordinators += other.two_coordinators;
  outlived_coordinator += other.outlived_coordinator;
  resumed_from_kept += other.resumed_from_kept;
  relayed_tokens += other.relayed_tokens;
  rechecks += other.rechecks;
  blames += other.blames;
  groups_vacated += other.groups_vacated;
  preemptions += other.preemptions;
  displacements += other.displacements;
  floods += other.floods;
  retirements += other.retirements;
  overflows += other.overflows;
  lent_prompts += other.lent_prompts;
  accepted_drafts += other.accepted_drafts;
  rejected_drafts += other.rejected_drafts;
  pauses += other.pauses;
  credits += other.credits;
  gateway_refusals += other.gateway_refusals;
  explanations += other.explanations;
  flushes += other.flushes;
  resumed += other.resumed;
  prompt_tokens += other.prompt_tokens;
  device_hits += other.device_hits;
  host_hits += other.host_hits;
  storage_hits += other.storage_hits;
  for (const auto& [cause, count] : other.endings) endings[cause] += count;
  return *this;
}

Checker::Checker(World& world, const Scenario& scenario, const Blame& blame)
    : world_(world), scenario_(scenario), blame_(blame) {
  world.observe(*this);
}

void Checker::demand_all_ended() const {
  for (const auto& [key, request] : requests_) {
    demand(request.endings == 1 || request.is_recheck || !request.front->is_alive(), "{} never ended",
           request.name);
  }
}

void Checker::on_message(const msg::Address& from, const msg::Address& to, const Message& message) {
  sender_ = &from;
  tally_.messages += 1;
  Checked::dispatch(message, [&](const auto& typed) { on(to, typed); });
}

void Checker::on_handled(const Actor& actor, const Message& message) {
  const config::Admission& limits = scenario_.config.admission;
  if (!scenario_.checks_queue || !limits.enabled || message.GetDescriptor() != msg::Enqueue::descriptor())
    return;
  const MessagePtr state = actor.snapshot();
  int requests = 0;
  std::int64_t tokens = 0;
  for (const auto& entry : dynamic_cast<const msg::AdmissionState&>(*state).waiting()) {
    const msg::Enqueue& waiting = entry.request();
    requests += waiting.resumed() ? 0 : 1;
    tokens += waiting.resumed() ? 0 : waiting.prompt_tokens();
  }
  demand(requests <= limits.max_queued_requests && tokens <= limits.max_queued_tokens,
         "the queue has grown to {} requests of {} tokens", requests, tokens);
}

void Checker::on_log(const msg::Address&, std::string_view line) {
  demand(!line.starts_with("a recheck found") || !blame_.spoiled_groups().empty(), "a false alarm: {}", line);
  if (line.starts_with("request ") && line.find("cause=overloaded") == std::string_view::npos &&
      line.find("cause=rate_limited") == std::string_view::npos)
    unclaimed_log_lines_ += 1;
}

void Checker::on(const msg::Address& to, const msg::Submit& submit) {
  if (is_room(to)) return open_room(to, submit);
  if (to != gateway(to.process()).address) return;
  std::vector<model::Token> tokens = unpack_tokens(submit.prompt());
  Request& request = requests_[key_of(to.process(), submit.request())];
  request.name = fmt::format("{} (request {})", submit.name(), submit.request());
  request.front = world_.find(to.process());
  request.is_poison = tokens.front() >= ToyModel::vocabulary;
  request.is_recheck = submit.has_recheck();
  request.max_new_tokens = submit.max_new_tokens();
  request.prompt_tokens = submit.prompt().count();
  request.tokens = submit.emitted().count();
  if (submit.has_seed()) request.seed = submit.seed();
  request.first_key = submit.keys().substr(0, sizeof(msg::PageKey));
  std::ranges::copy(unpack_tokens(submit.emitted()), std::back_inserter(tokens));
  for (int position = 0; position < std::ssize(tokens); ++position)
    request.sum += scenario_.model.read_all(tokens[position], position);
  tally_.resumed_from_kept += request.tokens > 0 ? 1 : 0;
}

void Checker::open_room(const msg::Address& to, const msg::Submit& submit) {
  const std::uint32_t tag = tag_of_coordinator(to.process());
  Request& request = requests_.at(key_of(submit.gateway(), submit.request()));
  if (request.is_poison && submit.attempts() > 0) has_moved_poison_ = true;
  Process* coordinator = world_.find(to.process());
  rooms_[{tag, submit.room()}] = {&request, coordinator, running_time(*coordinator),
                                  Duration(submit.waited()), submit.has_started() || submit.is_paused()};
  request.round = std::max(request.round, submit.round());
  const bool is_first = submit.round() == 1;
  if (std::exchange(request.coordinator, tag) != tag && !is_first && request.tokens > 0)
    request.has_changed_coordinator = true;
  request.flushed_at.reset();
  if (is_first && flushed_at_.contains(tag)) request.flushed_at = flushed_at_.at(tag);
}

void Checker::on(const msg::Address& to, const msg::TurnedAway& turned_away) {
  if (to.process().name() != front_name) return;
  tally_.gateway_refusals += turned_away.shortage() == msg::SHORTAGE_GATEWAY ? 1 : 0;
}

void Checker::on(const msg::Address& to, const msg::Pause& pause) {
  if (!is_room(to) || !pause.is_paused()) return;
  end_the_wait(room_at(to));
  tally_.pauses += 1;
}

void Checker::on(const msg::Address& to, const msg::Recalled& recalled) {
  if (!is_room(to)) return;
  room_at(to).request->round = std::max(room_at(to).request->round, recalled.round());
  if (recalled.emitted().count() > 0) end_the_wait(room_at(to));
}

Checker::Room& Checker::room_at(const msg::Address& address) {
  return rooms_.at({tag_of_coordinator(address.process()),
                    std::stoull(address.path().substr(address.path().rfind('/') + 1))});
}

void Checker::on(const msg::Address&, const msg::Admitted& admitted) {
  if (admitted.max_token_gap() == 0) return;
  const msg::GroupShape& lender = admitted.prefill().shape();
  const auto has_its_numerics = [&](const msg::GroupShape& group) {
    return group.role() == msg::ROLE_PREFILL && group.numerics_id() == lender.numerics_id();
  };
  demand(std::ranges::any_of(shapes_ | std::views::values, has_its_numerics),
         "{} lent its time to prefill of other numerics", lender.name());
  demand(lender.processors().cores().empty(), "{} lent time on a core that it shares", lender.name());
  tally_.lent_prompts += 1;
}

// The gateway picks a seed where the client gave none, and must keep to it.
void Checker::on(const msg::Address&, const msg::Prefill& prefill) {
  note_job(prefill.job());
  Request& request = request_of(prefill.job().attempt());
  if (!request.seed) request.seed = prefill.job().seed();
}

void Checker::on(const msg::Address& to, const msg::ReservePages& reserve) {
  note_job(reserve.job());
  const msg::GroupShape& source = shape_of(reserve.sources(0).process());
  const auto is_common_handoff = [&](const std::string& name) {
    return name.starts_with(handoff_prefix) && has_capability(source, name);
  };
  demand(std::ranges::any_of(shape_of(to.process()).capabilities(), is_common_handoff),
         "{} cannot hand off to {}", source.name(), group_of(to.process()));
}

void Checker::on(const msg::Address&, const msg::StepDone& done) {
  for (const msg::Attempt& attempt : done.overflowed()) request_of(attempt).has_overflowed = true;
}

void Checker::on(const msg::Address& to, const msg::FlushCache& flush) {
  if (to == router(to.process()).address && flush.number() != 0 && !flush.spares_memory())
    flushes_asked_at_[key_of(sender_->process(), flush.number())] = {tag_of_coordinator(to.process()),
                                                                     tally_.messages};
}

void Checker::on(const msg::Address& to, const msg::CacheFlushed& flushed) {
  if (!is_edge(to) || !flushed.error().empty()) return;
  tally_.flushes += 1;
  const auto asked = flushes_asked_at_.find(key_of(to.process(), flushed.number()));
  if (asked != flushes_asked_at_.end()) flushed_at_[asked->second.first] = asked->second.second;
}

void Checker::on(const msg::Address&, const msg::PrefillStarted& started) {
  end_the_wait(room_of(started.attempt()));
}

void Checker::on(const msg::Address&, const msg::Preempted& preempted) {
  if (preempted.is_for_tenant() && request_of(preempted.attempt()).is_poison) has_moved_poison_ = true;
  tally_.preemptions += 1;
}

void Checker::on(const msg::Address& to, const msg::Tokens& tokens) {
  if (to == router(to.process()).address) tally_.relayed_tokens += tokens.tokens_size();
  if (!is_edge(to)) return;
  for (const msg::Token& token : tokens.tokens())
    check_token(requests_.at(key_of(to.process(), token.attempt().request())), token);
}

void Checker::check_token(Request& request, const msg::Token& token) {
  demand(token.attempt().number() >= request.round, "{} got a token of a round after it was recalled",
         request.name);
  demand(request.endings == 0 && !request.sampled_end && request.tokens < request.max_new_tokens,
         "{} got a token after its last", request.name);
  const model::Token sampled = unpack_sampled(token).token;
  demand(request.seed && sampled == ToyModel::sample(request.sum, *request.seed), "token {} of {} is wrong",
         request.tokens + 1, request.name);
  request.sum += scenario_.model.read_all(sampled, request.prompt_tokens + request.tokens++);
  request.sampled_end = token.is_end();
  demand_no_flushed_hit(request, token);
  if (request.first_key.empty() && !token.page_key().empty()) {  // Its prompt was less than a page.
    request.first_key = token.page_key();
    jobs_.insert({request.first_key, {&request, tally_.messages}});
  }
  request.rounds.insert(token.attempt().number());
  tally_.tokens += 1;
  tally_.accepted_drafts += token.is_accepted_draft() ? 1 : 0;
  tally_.rejected_drafts += token.rejected_drafts();
  tally_.prompt_tokens += token.hits().prompt();
  tally_.device_hits += token.hits().device();
  tally_.host_hits += token.hits().host();
  tally_.storage_hits += token.hits().storage();
}

void Checker::on(const msg::Address& to, const msg::Ended& ended) {
  if (to == router(to.process()).address)
    end_the_wait(rooms_.at({tag_of_coordinator(to.process()), ended.request()}));
  if (!is_edge(to)) return;
  Request& request = requests_.at(key_of(to.process(), ended.request()));
  demand(++request.endings == 1, "{} ended twice", request.name);
  // The line of a refusal comes with its ending, and is logged unless there is a flood.
  const int log_lines = std::exchange(unclaimed_log_lines_, 0) + (ended.log_line().empty() ? 0 : 1);
  demand(log_lines == 1, "{} has {} lines in the log", request.name, log_lines);
  const msg::Cause cause = ended.ending().cause();
  const bool is_complete = request.sampled_end || request.tokens == request.max_new_tokens;
  demand(is_complete == (cause == msg::CAUSE_END_TOKEN || cause == msg::CAUSE_LENGTH),
         "{} ended for the cause {} after {} of {} tokens", request.name, cause_name(cause), request.tokens,
         request.max_new_tokens);
  const bool blames_overflow = !ended.overflowed_on().empty();
  demand(!blames_overflow || request.has_overflowed, "{} failed for another's overflow", request.name);
  if (cause == msg::CAUSE_FAILED && !blames_overflow) demand_cause_for_failure(request);
  tally_.overflows += blames_overflow ? 1 : 0;
  tally_.endings[cause] += 1;
  tally_.outlived_coordinator += is_complete && request.has_changed_coordinator ? 1 : 0;
  tally_.resumed += is_complete && request.rounds.size() > 1 ? 1 : 0;
}

void Checker::on(const msg::Address& to, const msg::Standby& standby) {
  if (standby.is_on() && coordinators_.contains(to.process().boot()))
    planned_restarts_.insert(incarnation_of(coordinators_.at(to.process().boot())));
}

void Checker::on(const msg::Address&, const msg::Answered& answered) {
  tally_.rechecks += answered.request().has_recheck() ? 1 : 0;
}

void Checker::on(const msg::Address& to, const msg::Blame& blame) {
  demand(blame_.spoiled_groups().contains(blame.group()), "{} was blamed though it computes rightly",
         blame.group());
  tally_.blames += to.path() == node_name ? 1 : 0;
}

// The watchdog counts five ticks, and the first may come right after the silence began.
void Checker::on(const msg::Address&, const msg::StartProcess& start) {
  if (start.process().name() == coordinator_name) coordinators_[start.process().boot()] = start.process();
  msg::Process before = start.process();
  before.set_counter(before.counter() - 1);
  if (assigned_.erase({before.boot(), std::string(group_of(before))}) > 0)
    planned_restarts_.insert(incarnation_of(before));
  if (before.counter() == 0 || world_.find(before) == nullptr) return;
  demand(planned_restarts_.contains(incarnation_of(before)) ||
             blame_.silence_of(before) > Duration(scenario_.config.recovery.watchdog) * 3 / 5,
         "{} was restarted though nothing was wrong with it", group_of(before));
  demand(!world_.find(before)->is_alive(), "{} was started while the last one lived", before.name());
  tally_.restarts += group_of(before) == before.name() || before.name().ends_with("-0") ? 1 : 0;
}

void Checker::on(const msg::Address&, const msg::GroupUp& up) {
  shapes_.try_emplace(incarnation_of(rank_0_of(up.group())), up.group().shape());
}

void Checker::on(const msg::Address& to, const msg::Assign&) {
  assigned_.emplace(to.process().boot(), to.path());
}

void Checker::on(const msg::Address& to, const msg::GroupDown& down) {
  if (down.is_planned() && room_at(to).request->is_poison) has_moved_poison_ = true;
  if (down.group().members().empty() || down.is_planned()) return;
  const Incarnation group = incarnation_of(rank_0_of(down.group()));
  if (!vacated_groups_.contains(group)) dead_groups_.insert(group);
}

void Checker::on(const msg::Address&, const msg::GroupVacated& vacated) {
  tally_.groups_vacated += vacated_groups_.insert(incarnation_of(vacated.leader())).second ? 1 : 0;
}

void Checker::on(const msg::Address&, const msg::Failed& failed) {
  if (failed.is_planned()) planned_restarts_.insert(incarnation_of(failed.process()));
}

void Checker::on(const msg::Address& to, const msg::Parted&) {
  const std::string& node = to.process().node();
  demand(blame_.is_troubled(node), "node {} lost its session though nothing was wrong with it", node);
  tally_.sessions_lost += 1;
}

void Checker::end_the_wait(Room& room) const {
  const config::Admission& limits = scenario_.config.admission;
  if (std::exchange(room.has_started, true) || !limits.enabled) return;
  // However long the gateway took, a fifth of max_wait is left.
  const Duration waited = running_time(*room.coordinator) - room.opened_at +
                          std::min(room.waited_before, Duration(limits.max_wait) * 4 / 5);
  demand(waited <= limits.max_wait + slack, "{} waited {} s, which is longer than max_wait",
         room.request->name, in_seconds(waited));
}

void Checker::note_job(const msg::Job& job) {
  jobs_.insert({job.keys().substr(0, sizeof(msg::PageKey)), {&request_of(job.attempt()), tally_.messages}});
}

// After a flush, a page can be in memory only if some other attempt has computed it since, or storage had it.
void Checker::demand_no_flushed_hit(const Request& request, const msg::Token& token) const {
  if (!request.flushed_at || cached_tokens_in(token.hits()) == 0 || scenario_.tiers.storage_pages() > 0)
    return;
  const auto [first, end] = jobs_.equal_range(request.first_key);
  const bool was_computed = std::any_of(first, end, [&](const auto& job) {
    return (job.second.first != &request || token.attempt().number() > 1) &&
           job.second.second > *request.flushed_at;
  });
  demand(was_computed, "{} hit a page from before a flush", request.name);
}

const msg::GroupShape& Checker::shape_of(const msg::Process& rank) const {
  return shapes_.at(incarnation_of(rank));
}

// A death costs a request one attempt at most, and the deaths that another request causes never its last.
// That takes the culprit to be in the group when its death is noticed, which it is not if it was displaced,
// was moved off a group that leaves, or has gone to another coordinator.
void Checker::demand_cause_for_failure(const Request& request) const {
  const int attempts = scenario_.config.recovery.max_attempts;
  int deaths = static_cast<int>(dead_groups_.size());
  if (!request.is_poison && attempts > 1 && !has_moved_poison_)
    deaths -= std::max(blame_.poisonings() - (attempts - 1), 0);
  demand(deaths >= attempts || blame_.handoffs_troubled(), "{} was given up after only {} deaths",
         request.name, deaths);
}

Time Checker::running_time(const Process& process) const {
  return world_.clock().now() - process.paused_for;
}

}  // namespace baton::sim

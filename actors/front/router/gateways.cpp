#include "actors/front/router/gateways.hpp"

#include <fmt/format.h>

#include "actors/protocol/ending.hpp"

namespace baton::actors {

void Gateways::on(Context& context, const msg::Enlist& enlist) {
  const msg::Process& process = context.sender().process();
  const auto [entry, is_new] = gateways_.try_emplace(key_of(process), Session{.process = process});
  Session& session = entry->second;
  session.silent_ticks = 0;
  if (std::exchange(session.number, enlist.session()) == enlist.session()) return;
  end_rooms(context, session);
  if (is_new) context.watch(process);
  if (gate_) context.send(gateway(process), *gate_);
  if (!tick_at_ && process.node() != context.process().node()) tick_at_ = context.now() + pulse_.tick();
}

void Gateways::on(Context& context, const msg::Gate& gate) {
  gate_ = gate;
  for (const auto& [key, session] : gateways_) context.send(gateway(session.process), gate);
}

void Gateways::on(Context& context, const msg::AbortRequests& abort) const {
  const msg::Process& asker = context.sender().process();
  for (const auto& [key, session] : gateways_) {
    if (session.process != asker) context.send(gateway(session.process), abort);
  }
  msg::AbortPassedOn answer;
  answer.set_number(abort.number());
  context.send(gateway(asker), std::move(answer));
}

void Gateways::on(Context& context, const msg::FetchResponse& fetch) const {
  for (const auto& [key, session] : gateways_) {
    if (tag_of_gateway(session.process) == fetch.keeper())
      return context.send(gateway(session.process), fetch);
  }
  msg::StoredResponse none;
  none.set_number(fetch.number());
  none.set_lacks_keeper(true);
  *none.mutable_gateway() = fetch.gateway();
  on(context, none);
}

void Gateways::on(Context& context, const msg::StoredResponse& stored) const {
  if (is_enlisted(stored.gateway())) context.send(gateway(stored.gateway()), stored);
}

void Gateways::dismiss(Context& context, const msg::Process& process) {
  auto entry = gateways_.extract(key_of(process));
  if (!entry) return;
  end_rooms(context, entry.mapped());
  msg::Dismissed dismissed;
  dismissed.set_session(entry.mapped().number);
  context.send(gateway(process), std::move(dismissed));
}

// A gateway on this host that freezes is killed by its supervisor, which closes its link.
void Gateways::tick_if_due(Context& context) {
  if (!tick_at_ || context.now() < *tick_at_) return;
  tick_at_.reset();
  std::vector<msg::Process> silent;
  for (auto& [key, session] : gateways_) {
    if (session.process.node() == context.process().node()) continue;
    tick_at_ = context.now() + pulse_.tick();
    if (pulse_.is_too_long(++session.silent_ticks)) silent.push_back(session.process);
  }
  for (const msg::Process& process : silent) {
    context.log(Severity::warning,
                fmt::format("dropped the requests of {}: {}", unique_name(process), pulse_.silence()));
    dismiss(context, process);
  }
}

void Gateways::end_rooms(Context& context, Session& session) {
  msg::Cancel cancel;
  *cancel.mutable_ending() = make_ending(msg::CAUSE_CANCELLED);
  for (const auto& [request, number] : std::exchange(session.rooms, {})) {
    owners_.erase(number);
    context.send(room(context.process(), number), cancel);
  }
}

void Gateways::add_room(const msg::Process& process, std::uint64_t request, msg::RequestId room) {
  const auto [entry, is_new] = gateways_.at(key_of(process)).rooms.try_emplace(request, room);
  if (!is_new) owners_.erase(std::exchange(entry->second, room));
  owners_[room] = {key_of(process), request};
}

void Gateways::remove_room(msg::RequestId room) {
  if (const auto owner = owners_.extract(room))
    gateways_.at(owner.mapped().first).rooms.erase(owner.mapped().second);
}

std::optional<msg::RequestId> Gateways::room_of(const msg::Process& process, std::uint64_t request) const {
  const auto session = gateways_.find(key_of(process));
  if (session == gateways_.end()) return std::nullopt;
  const auto found = session->second.rooms.find(request);
  return found == session->second.rooms.end() ? std::nullopt : std::optional(found->second);
}

std::vector<msg::RequestId> Gateways::rooms_of(const msg::Process& process) const {
  std::vector<msg::RequestId> rooms;
  if (!is_enlisted(process)) return rooms;
  for (const auto& [request, room] : gateways_.at(key_of(process)).rooms) rooms.push_back(room);
  return rooms;
}

msg::GatewaysState Gateways::snapshot() const {
  msg::GatewaysState state;
  for (const auto& [key, session] : gateways_) {
    msg::GatewaysState::Gateway& saved = *state.add_gateways();
    *saved.mutable_process() = session.process;
    saved.set_session(session.number);
    saved.set_silent_ticks(session.silent_ticks);
    for (const auto& [request, room] : session.rooms) {
      msg::GatewaysState::Room& each = *saved.add_rooms();
      each.set_request(request);
      each.set_room(static_cast<std::uint64_t>(room));
    }
  }
  if (gate_) *state.mutable_gate() = *gate_;
  if (tick_at_) state.set_tick_at(tick_at_->count());
  return state;
}

void Gateways::restore(const msg::GatewaysState& state) {
  for (const auto& saved : state.gateways()) {
    gateways_[key_of(saved.process())] = {saved.process(), saved.session(), saved.silent_ticks()};
    for (const auto& each : saved.rooms())
      add_room(saved.process(), each.request(), msg::RequestId{each.room()});
  }
  if (state.has_gate()) gate_ = state.gate();
  if (state.has_tick_at()) tick_at_ = Time(state.tick_at());
}

}  // namespace baton::actors

#include "actors/rank/outlets.hpp"

#include <algorithm>

#include "messages/content.hpp"

namespace baton::actors {

void Outlets::open(Context& context, const msg::Attempt& attempt, msg::Recipient recipient) {
  msg::OutletsState::Outlet& outlet = outlet_for(recipient.gateway()).state;
  if (!outlet.is_watched()) {
    outlet.set_is_watched(true);
    context.watch(outlet.gateway());
    if (outlet.is_lost()) {
      msg::Tokens probe;
      probe.set_asks_credit_for(std::max<std::int64_t>(outlet.credited(), 1));
      context.send(gateway(outlet.gateway()), std::move(probe));
    }
  }
  Stream& stream = streams_[attempt] = msg::about<Stream>(attempt);
  *stream.mutable_recipient() = std::move(recipient);
  stream.set_is_relayed(outlet.is_lost());
}

void Outlets::close(const msg::Attempt& attempt, Time now) {
  const auto closed = streams_.extract(attempt);
  const msg::Recipient& recipient = closed.mapped().recipient();
  if (!recipient.keep_as().empty() && recipient.emitted().count() > 0)
    kept_.add(recipient.keep_as(), recipient.emitted(), now);
  kept_.drop_old(now);
  // The router drops tokens and credits once it has dismissed their gateway. It then ends that gateway's
  // streams.
  if (!closed.mapped().is_relayed()) return;
  msg::OutletsState::Outlet& outlet = outlets_.at(key_of(recipient.gateway())).state;
  outlet.set_credited(outlet.reported());
}

bool Outlets::add(msg::Token& token) {
  Stream& stream = streams_.at(token.attempt());
  msg::Recipient& recipient = *stream.mutable_recipient();
  token.set_position(recipient.position());
  recipient.set_position(recipient.position() + 1);
  if (!recipient.keep_as().empty()) msg::append(*recipient.mutable_emitted(), token.token());

  Outlet& outlet = outlets_.at(key_of(recipient.gateway()));
  outlet.state.set_reported(outlet.state.reported() + 1);
  msg::Token& queued = *(stream.is_relayed() ? outlet.relayed : outlet.direct).add_tokens() = token;
  queued.mutable_attempt()->clear_front();
  queued.mutable_attempt()->set_request(recipient.request());
  queued.mutable_attempt()->set_number(recipient.round());
  return recipient.has_report_position() && recipient.report_position() == token.position();
}

void Outlets::send(Context& context, const msg::Process* coordinator) {
  for (auto& [key, outlet] : outlets_) {
    if (!outlet.direct.tokens().empty())
      context.send(gateway(outlet.state.gateway()), take(outlet, outlet.direct));
    if (outlet.relayed.tokens().empty()) continue;
    msg::Tokens relayed = take(outlet, outlet.relayed);
    *relayed.mutable_gateway() = outlet.state.gateway();
    if (coordinator != nullptr) context.send(router(*coordinator), std::move(relayed));
  }
}

// Asks for credit four times in a window, so that a gateway which keeps up answers before the credit runs
// out.
msg::Tokens Outlets::take(Outlet& outlet, msg::Tokens& queued) const {
  msg::Tokens tokens = std::exchange(queued, {});
  tokens.set_group(group_);
  const std::int64_t reported = outlet.state.reported();
  if (window_ == 0 || 4 * (reported - outlet.state.asked()) < window_) return tokens;
  outlet.state.set_asked(reported);
  tokens.set_asks_credit_for(reported);
  return tokens;
}

void Outlets::on(const Context& context, const msg::Credit& credit) {
  const auto found =
      outlets_.find(key_of(credit.has_gateway() ? credit.gateway() : context.sender().process()));
  if (found == outlets_.end()) return;
  msg::OutletsState::Outlet& outlet = found->second.state;
  outlet.set_credited(std::max(outlet.credited(), credit.reported()));
  if (!credit.has_gateway()) outlet.set_is_lost(false);
}

// What was on its way may never be credited.
std::vector<msg::Attempt> Outlets::lose(const msg::Process& gateway) {
  const auto found = outlets_.find(key_of(gateway));
  if (found == outlets_.end()) return {};
  msg::OutletsState::Outlet& outlet = found->second.state;
  outlet.set_is_lost(true);
  outlet.set_is_watched(false);
  outlet.set_credited(outlet.reported());
  std::vector<msg::Attempt> attempts;
  for (const auto& [attempt, stream] : streams_) {
    if (stream.recipient().gateway() == gateway) attempts.push_back(attempt);
  }
  return attempts;
}

bool Outlets::is_any_without_credit() const {
  return std::ranges::any_of(outlets_, [this](const auto& entry) { return !has_credit(entry.second); });
}

bool Outlets::has_credit(const msg::Attempt& attempt) const {
  return has_credit(outlets_.at(key_of(streams_.at(attempt).recipient().gateway())));
}

bool Outlets::has_credit(const Outlet& outlet) const {
  return window_ == 0 || outlet.state.reported() - outlet.state.credited() < window_;
}

// A node runs one gateway at a time, so a new one makes the lost ones of its node obsolete.
Outlets::Outlet& Outlets::outlet_for(const msg::Process& gateway) {
  if (const auto known = outlets_.find(key_of(gateway)); known != outlets_.end()) return known->second;
  std::erase_if(outlets_, [&](const auto& entry) {
    return entry.second.state.gateway().node() == gateway.node() && !entry.second.state.is_watched();
  });
  Outlet& added = outlets_[key_of(gateway)];
  *added.state.mutable_gateway() = gateway;
  return added;
}

msg::Content Outlets::kept(const std::string& key, Time now) {
  msg::Content longest;
  if (const msg::Content* tokens = kept_.find(key, now)) longest = *tokens;
  for (const auto& [attempt, stream] : streams_) {
    const msg::Recipient& recipient = stream.recipient();
    if (recipient.keep_as() == key && recipient.emitted().count() > longest.count())
      longest = recipient.emitted();
  }
  return longest;
}

msg::OutletsState Outlets::snapshot() const {
  msg::OutletsState state;
  state.set_window(window_);
  for (const auto& [key, outlet] : outlets_) *state.add_outlets() = outlet.state;
  for (const auto& [attempt, stream] : streams_) *state.add_streams() = stream;
  kept_.save(state);
  return state;
}

void Outlets::restore(const msg::OutletsState& state) {
  window_ = state.window();
  for (const auto& outlet : state.outlets()) outlets_[key_of(outlet.gateway())].state = outlet;
  for (const Stream& stream : state.streams()) streams_[stream.attempt()] = stream;
  kept_.restore(state);
}

}  // namespace baton::actors

#include "actors/rank/executor/outbound.hpp"

#include <algorithm>

#include "actors/protocol/addresses.hpp"
#include "actors/rank/executor/staging.hpp"

namespace baton::actors {
namespace {

std::string_view target_group(const msg::SendKv& piece) {
  return group_of(piece.header().target());
}

}  // namespace

void Outbound::add(msg::SendKv piece) {
  if (is_dead(piece.header().target())) return;
  piece.set_transfer(++transfers_);
  enqueue(std::move(piece));
}

void Outbound::enqueue(msg::SendKv piece) {
  auto own = std::ranges::find_if(waiting_, [&](const Pieces& pieces) {
    return pieces.front().header().attempt() == piece.header().attempt();
  });
  if (own == waiting_.end()) own = waiting_.emplace(own);
  own->push_back(std::move(piece));
}

std::optional<msg::SendKv> Outbound::start_next() {
  if (sending() == staging_buffers) return std::nullopt;
  std::map<std::string_view, int> in_use;
  for (const auto& [transfer, piece] : sending_) in_use[target_group(piece)] += 1;
  const auto next = std::ranges::find_if(waiting_, [&](const Pieces& pieces) {
    return in_use[target_group(pieces.front())] < staging_buffers / 2;
  });
  if (next == waiting_.end()) return std::nullopt;
  const msg::SendKv& started = sending_[next->front().transfer()] = next->front();
  next->pop_front();
  if (!next->empty()) waiting_.push_back(std::move(*next));
  waiting_.erase(next);
  return started;
}

msg::Attempt Outbound::finish(std::uint64_t transfer) {
  return sending_.extract(transfer).mapped().header().attempt();
}

void Outbound::drop(const msg::Attempt& attempt) {
  std::erase_if(waiting_, [&](const Pieces& pieces) { return pieces.front().header().attempt() == attempt; });
}

void Outbound::forget(const msg::Group& dead) {
  for (const msg::Member& member : dead.members()) note_dead(member.process());
  std::erase_if(waiting_, [&](const Pieces& pieces) { return is_dead(pieces.front().header().target()); });
}

std::vector<std::string> Outbound::start_afresh() {
  dead_.clear();
  std::vector<std::string> addresses;
  for (const auto& [transfer, piece] : sending_) addresses.push_back(piece.target_address());
  return addresses;
}

void Outbound::note_dead(const msg::Process& rank) {
  if (!is_dead(rank)) dead_[{rank.name(), rank.boot()}] = rank;
}

bool Outbound::is_dead(const msg::Process& rank) const {
  const auto last = dead_.find({rank.name(), rank.boot()});
  return last != dead_.end() && rank.counter() <= last->second.counter();
}

msg::OutboundState Outbound::snapshot() const {
  msg::OutboundState state;
  for (const Pieces& pieces : waiting_) state.mutable_waiting()->Add(pieces.begin(), pieces.end());
  for (const auto& [transfer, piece] : sending_) *state.add_sending() = piece;
  for (const auto& [name, rank] : dead_) *state.add_dead() = rank;
  state.set_transfers(transfers_);
  return state;
}

void Outbound::restore(const msg::OutboundState& state) {
  for (const msg::SendKv& piece : state.waiting()) enqueue(piece);
  for (const msg::SendKv& piece : state.sending()) sending_[piece.transfer()] = piece;
  for (const msg::Process& rank : state.dead()) note_dead(rank);
  transfers_ = state.transfers();
}

}  // namespace baton::actors

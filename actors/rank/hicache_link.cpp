#include "actors/rank/hicache_link.hpp"

#include <algorithm>

namespace baton::actors {
namespace {

msg::ReturnSlots returning(std::uint64_t ticket, bool copied) {
  msg::ReturnSlots slots;
  slots.set_ticket(ticket);
  slots.set_copied(copied);
  return slots;
}

}  // namespace

void HicacheLink::connect(Context& context, const msg::Process& manager) {
  disconnect(context);
  *state_.mutable_manager() = manager;
  context.watch(manager);
  settle(context);
}

// Copies that have begun run to their end. That is safe, because a later manager lends no slot until they
// have ended.
void HicacheLink::disconnect(Context& context) {
  state_.clear_manager();
  state_.set_joined(false);
  state_.set_silent(false);
  give_up_unanswered();
  settle(context);
}

void HicacheLink::fetch(Context& context, const msg::Attempt& attempt, msg::PageKeys keys,
                        std::span<const PageId> pages) {
  Transfer& transfer = begin(context, pages);
  transfer.mutable_copy()->set_state_pages(static_cast<int>(pages.size() - keys.size()));
  *transfer.mutable_attempt() = attempt;
  msg::FetchPages ask;
  ask.set_ticket(transfer.copy().ticket());
  ask.set_keys(msg::as_field(keys));
  context.send(manager(), std::move(ask));
}

void HicacheLink::save(Context& context, msg::SavePages ask, std::span<const PageId> pages, bool are_state,
                       std::uint64_t after_steps) {
  msg::CopyPages& copy = *begin(context, pages).mutable_copy();
  copy.set_to_host(true);
  copy.set_state_pages(are_state ? copy.pages_size() : 0);
  copy.set_after_steps(after_steps);
  ask.set_ticket(copy.ticket());
  context.send(manager(), std::move(ask));
}

std::optional<msg::CopyPages> HicacheLink::on(Context& context, const msg::Slots& slots) {
  if (!is_connected_to(context.sender().process())) return std::nullopt;
  state_.set_silent(false);
  Transfer* transfer = find(slots.ticket());
  if (transfer == nullptr) {
    context.send(manager(), returning(slots.ticket(), false));
    return std::nullopt;
  }
  transfer->clear_give_up_at();
  transfer->set_from_storage(slots.from_storage());
  keep_those_with_slots(*transfer->mutable_copy(), slots);
  const msg::CopyPages copy = transfer->copy();
  if (copy.pages().empty()) end(*transfer, false);
  settle(context);
  return copy.pages().empty() ? std::nullopt : std::optional(copy);
}

void HicacheLink::on(Context& context, const msg::PagesCopied& copied) {
  Transfer& transfer = *find(copied.ticket());
  transfer.set_ranks_done(transfer.ranks_done() + 1);
  if (transfer.ranks_done() < ranks_) return;
  if (is_connected_to(transfer.manager())) context.send(manager(), returning(copied.ticket(), true));
  end(transfer, true);
  settle(context);
}

void HicacheLink::on(Context& context, const msg::Alarm&) {
  state_.set_silent(true);
  give_up_unanswered();
  settle(context);
}

bool HicacheLink::is_answered_up_to(std::uint64_t ticket) const {
  return std::ranges::none_of(state_.transfers(), [ticket](const Transfer& transfer) {
    return transfer.has_give_up_at() && transfer.copy().ticket() <= ticket;
  });
}

HicacheLink::Transfer& HicacheLink::begin(Context& context, std::span<const PageId> pages) {
  state_.set_tickets(state_.tickets() + 1);
  Transfer& transfer = *state_.add_transfers();
  transfer.mutable_copy()->set_ticket(state_.tickets());
  *transfer.mutable_manager() = state_.manager();
  transfer.set_give_up_at((context.now() + patience_).count());
  for (const PageId page : pages) {
    pool_.begin_copy(page);
    transfer.mutable_copy()->add_pages(static_cast<std::int32_t>(page));
  }
  settle(context);
  return transfer;
}

HicacheLink::Transfer* HicacheLink::find(std::uint64_t ticket) {
  for (Transfer& transfer : *state_.mutable_transfers()) {
    if (transfer.copy().ticket() == ticket) return &transfer;
  }
  return nullptr;
}

void HicacheLink::keep_those_with_slots(msg::CopyPages& copy, const msg::Slots& slots) {
  const auto asked_for = std::exchange(*copy.mutable_pages(), {});
  const int first_state = asked_for.size() - copy.state_pages();
  for (int index = 0; index < asked_for.size(); ++index) {
    if (index < slots.slots_size() && slots.slots(index) >= 0) {
      copy.add_pages(asked_for[index]);
      copy.add_slots(slots.slots(index));
    } else {
      pool_.end_copy(PageId{asked_for[index]});
      if (index >= first_state) copy.set_state_pages(copy.state_pages() - 1);
    }
  }
}

void HicacheLink::end(const Transfer& transfer, bool copied) {
  const msg::CopyPages& copy = transfer.copy();
  for (const std::int32_t page : copy.pages()) pool_.end_copy(PageId{page});
  if (!copy.to_host()) {
    fetched_.push_back({transfer.attempt(), copied ? copy.pages_size() : 0, transfer.from_storage()});
  }
  auto& transfers = *state_.mutable_transfers();
  transfers.erase(std::ranges::find_if(transfers, [&](const Transfer& each) { return &each == &transfer; }));
}

void HicacheLink::give_up_unanswered() {
  state_.set_gaps(state_.gaps() + 1);
  for (int index = state_.transfers_size() - 1; index >= 0; --index) {
    if (state_.transfers(index).has_give_up_at()) end(state_.transfers(index), false);
  }
}

void HicacheLink::settle(Context& context) {
  const auto& transfers = state_.transfers();
  const auto oldest = std::ranges::find_if(transfers, &Transfer::has_give_up_at);
  context.set_alarm(oldest == transfers.end() ? std::nullopt : std::optional(Time(oldest->give_up_at())));
  if (state_.has_manager() && !state_.joined() && transfers.empty()) {
    state_.set_joined(true);
    context.send(manager(), msg::JoinPool());
  }
}

void HicacheLink::restore(const msg::HostLinkState& state) {
  state_ = state;
  for (const Transfer& transfer : state.transfers()) {
    for (const std::int32_t page : transfer.copy().pages()) pool_.begin_copy(PageId{page});
  }
}

}  // namespace baton::actors

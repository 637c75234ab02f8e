#include "actors/hicache/manager.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton::actors {
namespace {

using Leaders = google::protobuf::RepeatedPtrField<msg::Process>;

constexpr int no_slot = -1;

// Whether the list has this incarnation of the leader, or a later one.
bool has_reached(const Leaders& latest, const msg::Process& leader) {
  const auto found = std::ranges::find(latest, leader.name(), &msg::Process::name);
  return found != latest.end() && found->counter() >= leader.counter();
}

void note_latest(Leaders& latest, const msg::Process& leader) {
  if (has_reached(latest, leader)) return;
  const auto found = std::ranges::find(latest, leader.name(), &msg::Process::name);
  (found == latest.end() ? *latest.Add() : *found) = leader;
}

}  // namespace

Manager::Manager(const msg::TierShape& tiers, Duration patience)
    : has_storage_(tiers.storage_pages() > 0),
      page_tokens_(tiers.page_tokens()),
      state_pages_(tiers.state_pages()),
      index_(tiers.host_pages()),
      reader_(index_, state_pages_, patience),
      writer_(index_, tiers.storage_pages()) {}

void Manager::on(Context&, const msg::OpenPool& open) {
  *state_.mutable_opening() = open;
}

void Manager::on(Context& context, const msg::GroupGone& gone) {
  note_latest(*state_.mutable_gone(), gone.leader());
  for (auto loan = loans_.begin(); loan != loans_.end();) {
    if (is_gone(loan->second.leader())) {
      take_back(context, loans_.extract(loan++).mapped(), false);
    } else {
      ++loan;
    }
  }
  finish_once_drained(context);
}

void Manager::on(Context& context, const msg::Drain&) {
  state_.set_draining(true);
  finish_once_drained(context);
}

void Manager::on(Context& context, const msg::Probe&) {
  context.send(supervisor_of(context.process()), msg::Heartbeat());
}

void Manager::on(Context& context, const msg::FlushCache& flush) {
  std::vector<msg::PageKey> keys = msg::with_state_checkpoints(msg::keys_in(flush.keys()), state_pages_);
  if (!flush.spares_memory() && keys.empty()) index_.flush();
  if (!flush.spares_memory()) index_.forget(keys);
  if (!flush.storage() || !has_storage_) {
    if (flush.number() == 0) return;
    msg::CacheFlushed flushed;
    flushed.set_number(flush.number());
    return context.send(router(context.sender().process()), std::move(flushed));
  }
  std::ranges::sort(keys);
  const auto is_flushed = [&](int slot) {
    return keys.empty() || std::ranges::binary_search(keys, index_[slot].key);
  };
  for (auto& [id, loan] : loans_) {
    if (std::ranges::any_of(loan.slots(), is_flushed)) loan.set_skips_storage(true);
  }
  writer_.note_removal(is_flushed);
  msg::RemovePages remove;
  remove.set_keys(msg::as_field(keys));
  *remove.mutable_front() = context.sender().process();
  remove.set_flush(flush.number());
  context.send(disk_edge(context.process()), std::move(remove));
  finish_once_drained(context);
}

void Manager::on(Context& context, const msg::Lookup& lookup) {
  StorageReader::Read read;
  *read.mutable_front() = context.sender().process();
  *read.mutable_lookup() = lookup;
  // A checkpoint at the prompt's very end would be of no use.
  if (state_pages_ > 0) {
    read.mutable_lookup()->set_keys(
        msg::as_field(msg::reusable(msg::keys_in(lookup.keys()), lookup.tokens(), page_tokens_)));
  }
  read.set_until(context.now().count() + lookup.read_for());
  writer_.refresh(context, reader_.look_up(context, std::move(read), has_storage_ && is_open()));
}

void Manager::on(Context& context, const msg::JoinPool&) {
  note_latest(*state_.mutable_joined(), context.sender().process());
}

void Manager::on(Context& context, const msg::FetchPages& fetch) {
  if (is_gone(context.sender().process())) return;
  msg::Slots slots;
  slots.set_ticket(fetch.ticket());
  const msg::PageKeys keys = msg::keys_in(fetch.keys());
  std::vector<int> found = index_.match(keys);
  found.resize(index_.resumable(keys.first(found.size()), state_pages_));
  for (const int slot : found) {
    if (std::exchange(index_[slot].from_storage, false)) slots.set_from_storage(slots.from_storage() + 1);
  }
  if (!found.empty() && state_pages_ > 0) {
    const std::vector<int> checkpoint = index_.match_checkpoint(keys[found.size() - 1], state_pages_);
    found.resize(keys.size(), no_slot);
    found.insert(found.end(), checkpoint.begin(), checkpoint.end());
  }
  for (const int slot : found) {
    if (slot != no_slot) index_[slot].pins += 1;
    slots.add_slots(slot);
  }
  lend(context, slots, false);
}

void Manager::on(Context& context, const msg::SavePages& save) {
  if (is_gone(context.sender().process())) return;
  msg::Slots slots;
  slots.set_ticket(save.ticket());
  if (is_open()) {
    for (const int slot : claim_slots(save)) slots.add_slots(slot);
  }
  lend(context, slots, true);
}

void Manager::on(Context& context, const msg::ReturnSlots& returned) {
  const auto loan = loans_.extract(id_of(context.sender().process(), returned.ticket()));
  if (loan) take_back(context, loan.mapped(), returned.copied());
  finish_once_drained(context);
}

void Manager::on(Context& context, const msg::PagesRead& read) {
  reader_.on(context, read);
}

void Manager::on(Context& context, const msg::PagesWritten& written) {
  writer_.on(context, written);
  finish_once_drained(context);
}

void Manager::on(Context& context, const msg::PagesRemoved& removed) {
  context.send(router(removed.front()), removed.answer());
}

Manager::LoanId Manager::id_of(const msg::Process& leader, std::uint64_t ticket) {
  return {leader.name(), leader.counter(), ticket};
}

bool Manager::is_open() const {
  const auto copies_no_more = [this](const msg::Process& leader) {
    return has_reached(state_.joined(), leader) || is_gone(leader);
  };
  return state_.has_opening() && std::ranges::all_of(state_.opening().earlier_leaders(), copies_no_more);
}

bool Manager::is_gone(const msg::Process& leader) const {
  return has_reached(state_.gone(), leader);
}

// Claims nothing if the parent page is missing. No lookup could reach such pages, so they would only evict
// useful pages.
std::vector<int> Manager::claim_slots(const msg::SavePages& save) {
  std::optional<int> parent;
  if (!save.parent().empty()) {
    parent = index_.find(msg::keys_in(save.parent()).front());
    if (!parent) return {};
  }
  std::vector<int> slots;
  for (const msg::PageKey& key : msg::keys_in(save.keys())) {
    std::optional<int> slot = index_.find(key);
    if (slot) {
      index_.touch(*slot, parent);
      slots.push_back(no_slot);
    } else {
      slot = index_.claim(parent);
      if (!slot) break;
      index_.list(*slot, key);
      slots.push_back(*slot);
    }
    parent = slot;
  }
  return slots;
}

void Manager::lend(Context& context, const msg::Slots& slots, bool is_save) {
  const msg::Process& borrower = context.sender().process();
  context.send(leader(borrower), slots);
  Loan loan;
  *loan.mutable_leader() = borrower;
  loan.set_ticket(slots.ticket());
  loan.set_is_save(is_save);
  for (const int slot : slots.slots()) {
    if (slot != no_slot) loan.add_slots(slot);
  }
  if (!loan.slots().empty()) loans_[id_of(borrower, slots.ticket())] = std::move(loan);
}

void Manager::take_back(Context& context, const Loan& loan, bool copied) {
  for (const int slot : loan.slots()) index_[slot].pins -= 1;
  if (!loan.is_save()) return;
  for (const int slot : loan.slots()) {
    if (copied) {
      index_[slot].is_whole = true;
    } else {
      index_.discard(slot);
    }
  }
  if (copied && !loan.skips_storage())
    writer_.write(context, std::vector(loan.slots().begin(), loan.slots().end()));
}

void Manager::finish_once_drained(Context& context) {
  if (!state_.draining() || (has_storage_ && (!loans_.empty() || writer_.pending() > 0))) return;
  state_.set_draining(false);
  context.send(node(context.process()), msg::Drained());
}

msg::ManagerState Manager::snapshot() const {
  msg::ManagerState state = state_;
  for (const auto& [id, loan] : loans_) *state.add_loans() = loan;
  *state.mutable_index() = index_.snapshot();
  *state.mutable_reader() = reader_.snapshot();
  *state.mutable_writer() = writer_.snapshot();
  return state;
}

void Manager::restore(const msg::ManagerState& state) {
  for (const Loan& loan : state.loans()) loans_[id_of(loan.leader(), loan.ticket())] = loan;
  index_.restore(state.index());
  reader_.restore(state.reader());
  writer_.restore(state.writer());
  state_ = state;
  state_.clear_loans();
  state_.clear_index();
  state_.clear_reader();
  state_.clear_writer();
}

msg::TierVitals Manager::vitals() const {
  msg::TierVitals vitals;
  vitals.set_host_pages(index_.listed());
  vitals.set_host_capacity(index_.capacity());
  vitals.set_storage_capacity(writer_.storage_pages());
  if (reader_.reads() > 0) vitals.set_reading_since(reader_.silent_since().count());
  if (writer_.pending() > 0) vitals.set_writing_since(writer_.writing_since().count());
  vitals.set_pages_to_write(writer_.pending());
  vitals.set_write_error(writer_.error());
  return vitals;
}

msg::Summary Manager::summary() const {
  msg::Summary summary;
  summary.set_state(is_open() ? "running" : "opening");
  std::string detail = fmt::format("{} of {} pages", index_.listed(), index_.capacity());
  if (has_storage_)
    detail += fmt::format(", {} reads, {} pages to write", reader_.reads(), writer_.pending());
  if (!writer_.error().empty()) detail += ": " + writer_.error();
  summary.set_detail(detail);
  *summary.mutable_vitals()->mutable_tiers() = vitals();
  summary.set_cache_copies(static_cast<int>(loans_.size()) + reader_.reads() + writer_.pending());
  if (!is_open()) summary.add_problems("waits for the groups to finish their earlier copies");
  return summary;
}

}  // namespace baton::actors

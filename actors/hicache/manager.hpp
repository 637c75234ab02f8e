// The HiCache manager: the host and storage tiers of the prefix cache, for all the groups of one host.
//
// The manager never touches KV itself. It lends slots of the host pool to groups, whose ranks copy pages in
// and out. It takes a slot back only when the group returns the slot or has been reaped.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "actors/hicache/storage_reader.hpp"
#include "actors/hicache/storage_writer.hpp"

namespace baton::actors {

class Manager {
 public:
  using Inbox = ManagerInbox;

  Manager(const msg::TierShape& tiers, Duration patience);

  // From the node and the supervisor.
  void on(Context& context, const msg::OpenPool& open);
  void on(Context& context, const msg::GroupGone& gone);
  void on(Context& context, const msg::Drain& drain);
  void on(Context& context, const msg::Probe& probe);

  // From the front.
  void on(Context& context, const msg::FlushCache& flush);
  void on(Context& context, const msg::Lookup& lookup);

  // From the leaders.
  void on(Context& context, const msg::JoinPool& join);
  void on(Context& context, const msg::FetchPages& fetch);
  void on(Context& context, const msg::SavePages& save);
  void on(Context& context, const msg::ReturnSlots& returned);

  // From the disk.
  void on(Context& context, const msg::PagesRead& read);
  void on(Context& context, const msg::PagesWritten& written);
  void on(Context& context, const msg::PagesRemoved& removed);

  msg::ManagerState snapshot() const;
  void restore(const msg::ManagerState& state);
  msg::Summary summary() const;

 private:
  using Loan = msg::ManagerState::Loan;
  // A leader's name, the leader's counter, and the ticket of its request.
  using LoanId = std::tuple<std::string, std::uint32_t, std::uint64_t>;

  static LoanId id_of(const msg::Process& leader, std::uint64_t ticket);
  bool is_open() const;
  bool is_gone(const msg::Process& leader) const;
  std::vector<int> claim_slots(const msg::SavePages& save);
  void lend(Context& context, const msg::Slots& slots, bool is_save);
  void take_back(Context& context, const Loan& loan, bool copied);
  void finish_once_drained(Context& context);
  msg::TierVitals vitals() const;

  bool has_storage_;
  int page_tokens_;
  int state_pages_;
  HostIndex index_;
  StorageReader reader_;
  StorageWriter writer_;
  std::map<LoanId, Loan> loans_;
  msg::ManagerState state_;  // Without the index, reader, writer and loans, which the members above hold.
};

}  // namespace baton::actors

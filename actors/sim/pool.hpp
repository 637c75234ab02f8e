// A simulated rank's KV memory. It knows who holds each page, and lets no step or copy touch another's.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "actors/sim/toy_model.hpp"
#include "messages/ids.hpp"

namespace baton::sim {

class Pool {
 public:
  // Who uses a page that no attempt holds. Each uses its pages in the order in which they were lent to it.
  enum class Borrower : std::uint8_t { step, host_copy };

  Pool(std::string rank, int pages, int kv_heads);

  // These five are called as the leader's order arrives, however much work is still queued on the device.
  void give(int page, const msg::Attempt& attempt);
  void share(int page, const msg::Attempt& attempt);
  // As `give`, but the page keeps what a fetch has put there.
  void give_filled(int page, const msg::Attempt& attempt);
  void close(const msg::Attempt& attempt);
  // For a copy to or from the host tier or a state checkpoint.
  void lend(int page, Borrower borrower, bool will_be_written);

  // A page's cells, by token and then by head. Each throws BrokenPromise if the page is not the caller's.
  std::span<const Cell> read(int page, const msg::Attempt& attempt);
  std::span<Cell> write(int page, const msg::Attempt& attempt);
  std::span<Cell> borrow(int page, Borrower borrower);

  // Ranks may split a state by other heads than KV, so each copy of a page must be told rightly which it is.
  void note_kind(int page, bool is_state) { pages_.at(page).is_state = is_state; }
  void demand_kind(int page, bool is_state) const;

 private:
  struct Page {
    std::uint64_t use = 0;  // Counts the times that it was given new content to hold.
    std::optional<msg::Attempt> writer;
    std::set<msg::Attempt> readers;
    std::set<msg::Attempt> open;  // Those of them that are not closed.
    std::vector<Cell> cells;
    std::optional<bool> is_state;  // Unknown on a rank that has none of its heads.
  };

  Page& reuse(int page, const std::string& taker);

  std::string rank_;
  int kv_heads_;
  std::vector<Page> pages_;
  std::map<msg::Attempt, std::vector<int>> held_;
  std::map<Borrower, std::deque<std::uint64_t>> loans_;  // The `use` that each lent page had then.
};

}  // namespace baton::sim

// A simulated rank's KV memory. It knows who holds each page, and lets no step or copy touch another's.
#pragma once

#include <cstdint>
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
  Pool(std::string rank, int pages, int kv_heads);

  // These five are called as the leader's order arrives, however much work is still queued on the device.
  void give(int page, const msg::Attempt& attempt);
  void share(int page, const msg::Attempt& attempt);
  // As `give`, but the page keeps what a fetch has put there.
  void give_filled(int page, const msg::Attempt& attempt);
  void close(const msg::Attempt& attempt);
  // For a copy to or from the host or a snapshot. Returns what that has to show for each page.
  std::uint64_t lend(int page, bool will_be_written);

  // Of one page, by token and then by head.
  std::span<const Cell> read(int page, const msg::Attempt& attempt);
  std::span<Cell> write(int page, const msg::Attempt& attempt);
  std::span<Cell> borrow(int page, std::uint64_t use);

 private:
  struct Page {
    std::uint64_t use = 0;  // Counts the times that it was given new content to hold.
    std::optional<msg::Attempt> writer;
    std::set<msg::Attempt> readers;
    std::set<msg::Attempt> open;  // Those of them that are not closed.
    std::vector<Cell> cells;
  };

  Page& reuse(int page, const std::string& taker);

  std::string rank_;
  int kv_heads_;
  std::vector<Page> pages_;
  std::map<msg::Attempt, std::vector<int>> held_;
};

}  // namespace baton::sim

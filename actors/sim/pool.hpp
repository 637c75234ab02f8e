// A simulated rank's KV memory. It knows whose each page is, and lets no step or copy touch another's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/sim/toy_model.hpp"
#include "messages/ids.hpp"

namespace baton::sim {

class Pool {
 public:
  Pool(std::string rank, int pages, int kv_heads);

  // Both are called as the leader's order arrives, however much work is still queued on the device.
  void give(int page, const msg::Attempt& attempt);
  void close(const msg::Attempt& attempt);

  // Of one page, by token and then by head.
  std::span<Cell> cells(int page, const msg::Attempt& attempt);

 private:
  struct Page {
    msg::Attempt owner;
    bool is_open = false;
    std::vector<Cell> cells;
  };

  std::string rank_;
  int kv_heads_;
  std::vector<Page> pages_;
};

}  // namespace baton::sim

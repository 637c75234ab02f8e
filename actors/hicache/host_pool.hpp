// The host pool, which is the host tier's memory: one shared memory file of equal slots. The node holds the
// file, so the file outlives every process that maps it. It takes up memory only as slots come into use.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/mapping.hpp"
#include "messages/cache.pb.h"

namespace baton::actors {

// The caller owns the descriptor. Throws std::system_error.
int make_host_pool(const msg::TierShape& tiers);

class HostPool {
 public:
  HostPool(int descriptor, const msg::TierShape& tiers);

  std::span<std::byte> slot(int number) const;
  int slots() const { return pages_; }

 private:
  std::size_t page_bytes_;
  int pages_;
  kernels::Mapping memory_;
};

}  // namespace baton::actors

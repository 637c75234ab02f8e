// Checksums the host's image of the weights, over and over. All ranks of a host compute from that one image,
// so if bad memory changes it, they agree with each other on wrong answers, and no recheck among them can
// tell.
#pragma once

#include <memory>
#include <vector>

#include "actors/protocol/inbox.hpp"

namespace baton::actors {

// Lives as long as the process.
class WeightScrubber {
 public:
  // Takes the first checksums, so call it as soon as the weights are packed. The descriptor must stay open.
  explicit WeightScrubber(int weights);

  // Starts its thread, which sends the node WeightsDamaged at the first difference.
  void start(std::unique_ptr<Outbox> outbox);

 private:
  std::uint64_t checksum_of(std::size_t block);
  std::size_t find_damaged_block();

  int weights_;
  std::vector<char> buffer_;
  std::vector<std::uint64_t> checksums_;  // By block.
};

}  // namespace baton::actors

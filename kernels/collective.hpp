// What the ranks of one tensor-parallel group do together. Every rank makes the same calls in the same
// order, from one thread, on memory of its device.
#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>

namespace baton::kernels {

// A peer died, or the collective was aborted. The group cannot go on.
class CollectiveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Collective {
 public:
  virtual ~Collective() = default;

  // Leaves on every rank the sum over ranks, added as a balanced tree: ((0+1)+(2+3))+((4+5)+(6+7)).
  // These are the upper levels of the tree in which a rank adds its own slices.
  virtual void all_reduce(std::span<float> values) = 0;

  // `blocks` is one equal block for each rank. Each rank brings its own and leaves with all.
  virtual void all_gather(std::span<std::byte> blocks) = 0;

  // Makes the call in progress, and every later one, throw CollectiveError. Safe from any thread.
  virtual void abort() = 0;
};

}  // namespace baton::kernels

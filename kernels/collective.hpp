// What the ranks of one tensor-parallel group do together. Every rank makes the same calls in the same
// order, from one thread, on memory of its device.
#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace baton::kernels {

// A peer died, or the collective was aborted. The group cannot go on.
class CollectiveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Collective {
 public:
  virtual ~Collective() = default;

  // Leaves on every rank the same sum over ranks. Between CPUs it is added as a balanced tree:
  // ((0+1)+(2+3))+((4+5)+(6+7)). These are the upper levels of the tree in which a rank adds its own slices.
  virtual void all_reduce(std::span<float> values) = 0;

  // `blocks` is one equal block for each rank. Each rank brings its own and leaves with all.
  virtual void all_gather(std::span<std::byte> blocks) = 0;

  // Whether calls only join the device's queue. Otherwise they wait for the other ranks.
  virtual bool is_queued() const { return false; }

  // Throws CollectiveError if the group has broken. The results of queued calls count only if this returns
  // after they have run.
  virtual void check() {}

  // Makes the call in progress, and every later one, throw CollectiveError. Safe from any thread.
  virtual void abort() = 0;
};

// One whose ranks are in different processes.
class RemoteCollective : public Collective {
 public:
  // What the other ranks pass to connect().
  virtual std::string address() const = 0;

  // Takes every rank's address, by rank. Call it once, before any collective. Throws CollectiveError if a
  // peer is already gone.
  virtual void connect(const std::vector<std::string>& addresses) = 0;
};

}  // namespace baton::kernels

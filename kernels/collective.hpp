// The collectives (all-reduce and all-gather) of one tensor-parallel group. Every rank makes the same calls
// in the same order, from one thread, on memory of its device.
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

  // Leaves the same sum on every rank. Between CPUs the ranks are added as a balanced tree:
  // ((0+1)+(2+3))+((4+5)+(6+7)). This continues the tree in which each rank adds its own slices (see
  // Gemm::slice_ends), so the TP size changes no bit.
  virtual void all_reduce(std::span<float> values) = 0;

  // `blocks` has an equal block for each rank. A rank fills its own block before the call, and has all of
  // them after.
  virtual void all_gather(std::span<std::byte> blocks) = 0;

  // Whether calls only add work to the device's queue. Otherwise they block until the other ranks arrive.
  virtual bool is_queued() const { return false; }

  // Throws CollectiveError if the group has broken. Trust the results of queued calls only if check() returns
  // after they have run.
  virtual void check() {}

  // Makes the call in progress, and every later one, throw CollectiveError. Safe from any thread.
  virtual void abort() = 0;
};

// A collective whose ranks are in different processes.
class RemoteCollective : public Collective {
 public:
  // What the other ranks pass to connect().
  virtual std::string address() const = 0;

  // Takes every rank's address, by rank. Call it once, before any collective. Throws CollectiveError if a
  // peer is already gone.
  virtual void connect(const std::vector<std::string>& addresses) = 0;
};

}  // namespace baton::kernels

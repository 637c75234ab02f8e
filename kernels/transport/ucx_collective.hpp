// Collectives between the ranks of one host, over UCX's shared memory. A rank that waits sleeps.
//
// Shared memory gives no news of a peer's death, so whoever learns of one must call abort().
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/collective.hpp"

namespace baton::kernels {

class UcxCollective : public RemoteCollective {
 public:
  // `size` is a power of two.
  UcxCollective(int rank, int size);
  ~UcxCollective() override;

  std::string address() const override;
  // Does not wait for the other ranks.
  void connect(const std::vector<std::string>& addresses) override;
  void all_reduce(std::span<float> values) override;
  void all_gather(std::span<std::byte> blocks) override;
  void abort() override;

 private:
  class Exchanger;

  int rank_;
  int size_;
  std::unique_ptr<Exchanger> exchanger_;
};

}  // namespace baton::kernels

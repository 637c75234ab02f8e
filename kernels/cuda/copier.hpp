// Gathers and scatters pieces of KV pages, on a stream of its own, so that a hand-off overlaps the steps. A
// kernel moves the pieces to or from one buffer on the GPU, and a single copy crosses the bus.
#pragma once

#include <span>
#include <vector>

#include "kernels/cuda/launches.hpp"

namespace baton::kernels::cuda {

class Copier {
 public:
  explicit Copier(std::size_t buffer_bytes);

  void gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole);
  void scatter(std::span<const std::byte> whole, std::span<const std::span<std::byte>> pieces);

 private:
  // As much of the pieces as fits in the buffer and in the table of copies at once.
  struct Batch {
    std::size_t first_byte = 0;  // Its offset in `whole`.
    std::size_t bytes = 0;
    std::vector<Copy> into_buffer;
  };

  std::vector<Batch> batches_of(std::span<const std::span<std::byte>> pieces) const;
  void launch(std::span<const Copy> copies);
  void wait();

  Stream stream_ = make_stream(true);
  Event done_ = make_event();
  std::size_t buffer_bytes_;
  DeviceMemory buffer_;
  PinnedMemory table_;
};

}  // namespace baton::kernels::cuda

#include "kernels/cuda/copier.hpp"

#include <algorithm>
#include <cstring>

namespace baton::kernels::cuda {
namespace {

// Enough bytes to pay for starting a thread block, and few enough to spread a page over the SMs.
constexpr std::size_t largest_copy = 32 << 10;
constexpr std::size_t table_entries = 4096;

}  // namespace

Copier::Copier(std::size_t buffer_bytes)
    : buffer_bytes_(std::max(buffer_bytes, largest_copy)),
      buffer_(allocate_on_device(buffer_bytes_)),
      table_(allocate_pinned(table_entries * sizeof(Copy))) {}

void Copier::gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole) {
  for (const Batch& batch : batches_of(pieces)) {
    launch(batch.into_buffer);
    check(cudaMemcpyAsync(&whole[batch.first_byte], buffer_.get(), batch.bytes, cudaMemcpyDefault,
                          stream_.get()),
          "copy KV out");
    wait();
  }
}

void Copier::scatter(std::span<const std::byte> whole, std::span<const std::span<std::byte>> pieces) {
  for (Batch& batch : batches_of(pieces)) {
    check(cudaMemcpyAsync(buffer_.get(), &whole[batch.first_byte], batch.bytes, cudaMemcpyDefault,
                          stream_.get()),
          "copy KV in");
    for (Copy& copy : batch.into_buffer) std::swap(copy.source, copy.target);
    launch(batch.into_buffer);
    wait();
  }
}

std::vector<Copier::Batch> Copier::batches_of(std::span<const std::span<std::byte>> pieces) const {
  std::vector<Batch> batches;
  std::size_t offset = 0;
  for (std::span<std::byte> rest : pieces) {
    while (!rest.empty()) {
      const std::size_t bytes = std::min(rest.size(), largest_copy);
      const bool fits = !batches.empty() && batches.back().bytes + bytes <= buffer_bytes_ &&
                        batches.back().into_buffer.size() < table_entries;
      Batch& batch = fits ? batches.back() : batches.emplace_back(Batch{.first_byte = offset});
      batch.into_buffer.push_back({rest.data(), buffer_.get() + batch.bytes, bytes});
      batch.bytes += bytes;
      offset += bytes;
      rest = rest.subspan(bytes);
    }
  }
  return batches;
}

void Copier::launch(std::span<const Copy> copies) {
  std::memcpy(table_.get(), copies.data(), copies.size_bytes());
  launch_copies(stream_.get(), {reinterpret_cast<const Copy*>(table_.get()), copies.size()});
}

void Copier::wait() {
  check(cudaEventRecord(done_.get(), stream_.get()), "copy KV");
  check(cudaEventSynchronize(done_.get()), "copy KV");
}

}  // namespace baton::kernels::cuda

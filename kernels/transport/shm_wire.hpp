// The protocol between two shared-memory KV links, over a Unix socket.
//
// The sender fills one of its buffers, each of which is shared memory of its own, and sends a KvOffer. The
// first offer of that memory on a connection carries its descriptor. The receiver copies straight out of the
// buffer, and then returns a KvRelease. Only that lets the sender fill the buffer again. So a receiver has no
// buffers of its own, and a sender that dies or freezes holds nothing there.
//
// Any failure ends the connection. The receiver may then still be reading, so the sender never writes to the
// memory of an offer that was not released. The sender gives that buffer new memory.
//
// Between two GPUs the buffers are GPU memory, by CUDA IPC. A sender on a GPU begins each connection with an
// offer of its test pattern. A receiver that can map that memory, and reads the right bytes there, releases
// the offer. Any other receiver does not answer, and keeps getting buffers in host memory.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "kernels/transport/shared_memory.hpp"

namespace baton::kernels {

inline constexpr std::uint32_t most_kv_buffers = 64;

struct KvOffer {
  std::uint32_t buffer = 0;  // Under most_kv_buffers.
  std::uint32_t length = 0;
  std::uint32_t gpu_bytes = 0;  // The size of the buffer, if it is a GPU's memory.
};

// The buffer number that marks an offer of the test pattern.
inline constexpr std::uint32_t test_pattern_buffer = 0xffff;
using TestPattern = std::array<std::byte, 256>;

inline TestPattern test_pattern() {
  TestPattern pattern{};
  for (std::size_t index = 0; index < pattern.size(); ++index) pattern[index] = static_cast<std::byte>(index);
  return pattern;
}

struct KvRelease {
  std::uint32_t buffer = 0;
};

template <class Note>
std::span<std::byte> bytes_of_note(Note& note) {
  return std::as_writable_bytes(std::span(&note, 1));
}

// The sender's buffers, as the receiving end of one connection has mapped them.
class OfferedBuffers {
 public:
  // `gpu` is the receiver's, if it has one.
  explicit OfferedBuffers(GpuDevice* gpu = nullptr) : gpu_(gpu) {}

  // Takes the next offer. If the offer names no memory, or a length beyond its memory, the connection counts
  // as closed.
  NoteStatus receive(int socket, KvOffer& offer) {
    Descriptor file;
    NoteStatus status = receive_note(socket, bytes_of_note(offer), file);
    if (status == NoteStatus::received && offer.buffer == test_pattern_buffer) {
      KvRelease answer{test_pattern_buffer};
      if (reads_test_pattern(std::exchange(file, Descriptor()))) send_note(socket, bytes_of_note(answer));
      status = receive_note(socket, bytes_of_note(offer), file);
    }
    if (status != NoteStatus::received) return status;
    if (offer.buffer >= most_kv_buffers) return NoteStatus::closed;
    std::shared_ptr<SharedMemory>& memory = memories_[index_of(offer)];
    if (file) memory = map(file, offer.gpu_bytes);
    return memory && offer.length <= memory->bytes().size() ? status : NoteStatus::closed;
  }

  const std::shared_ptr<SharedMemory>& memory_of(const KvOffer& offer) const {
    return memories_[index_of(offer)];
  }

 private:
  // One buffer number may have both host memory and GPU memory.
  static std::size_t index_of(const KvOffer& offer) {
    return 2 * offer.buffer + (offer.gpu_bytes > 0 ? 1 : 0);
  }

  std::shared_ptr<SharedMemory> map(const Descriptor& file, std::size_t gpu_bytes) const {
    if (gpu_bytes > 0) return gpu_ != nullptr ? SharedMemory::map_on_gpu(*gpu_, file, gpu_bytes) : nullptr;
    std::shared_ptr<SharedMemory> memory = SharedMemory::map(file);
    if (memory && gpu_ != nullptr) memory->pin_for(*gpu_);
    return memory;
  }

  // On some boards a GPU can map another's memory, but reads garbage there.
  bool reads_test_pattern(const Descriptor& file) const {
    const std::shared_ptr<SharedMemory> memory = file ? map(file, sizeof(TestPattern)) : nullptr;
    TestPattern found{};
    if (memory) gpu_->gather(std::array{memory->bytes()}, found);
    return found == test_pattern();
  }

  GpuDevice* gpu_;
  std::array<std::shared_ptr<SharedMemory>, std::size_t{2} * most_kv_buffers> memories_;
};

}  // namespace baton::kernels

// What two shared-memory links say to each other, over a Unix socket.
//
// The sender fills one of its buffers, each of which is shared memory of its own, and sends a KvOffer. The
// first offer of that memory on a connection carries its descriptor. The receiver copies straight out of the
// buffer, and then returns a KvRelease. Only that lets the sender fill the buffer again. So a receiver has no
// buffers of its own, and a sender that dies or freezes holds nothing there.
//
// Any failure ends the connection. The receiver may then still be reading, so the sender never writes to the
// memory of an offer that was not released. It gives that buffer new memory.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "kernels/transport/shared_memory.hpp"

namespace baton::kernels {

inline constexpr std::uint32_t most_kv_buffers = 64;

struct KvOffer {
  std::uint32_t buffer = 0;  // Under most_kv_buffers.
  std::uint32_t length = 0;
};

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
  // Takes the next offer. If that names no memory, or more than there is, the connection counts as closed.
  NoteStatus receive(int socket, KvOffer& offer) {
    Descriptor file;
    const NoteStatus status = receive_note(socket, bytes_of_note(offer), file);
    if (status != NoteStatus::received) return status;
    if (offer.buffer >= most_kv_buffers) return NoteStatus::closed;
    std::shared_ptr<SharedMemory>& memory = memories_[offer.buffer];
    if (file) memory = SharedMemory::map(file);
    return memory && offer.length <= memory->bytes().size() ? status : NoteStatus::closed;
  }

  const std::shared_ptr<SharedMemory>& memory_of(const KvOffer& offer) const {
    return memories_[offer.buffer];
  }

 private:
  std::array<std::shared_ptr<SharedMemory>, most_kv_buffers> memories_;
};

}  // namespace baton::kernels

#include "kernels/transport/shared_memory.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace baton::kernels {
namespace {

// Reading past the end of a file that has shrunk would kill the reader.
constexpr int size_seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

// Null if the system refuses. Mapping all pages at once is several times cheaper than a fault for each.
Buffer map_whole(const Descriptor& file, std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

// What sendmsg() and recvmsg() take, with space for one descriptor.
struct Parcel {
  explicit Parcel(std::span<const std::byte> note)
      : bytes{const_cast<std::byte*>(note.data()), note.size()} {}

  iovec bytes;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &bytes,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

SharedMemory::SharedMemory(const char* purpose, std::size_t bytes)
    : file_(memfd_create(purpose, MFD_CLOEXEC | MFD_ALLOW_SEALING)), size_(bytes) {
  if (file_ && ftruncate(file_.get(), static_cast<off_t>(bytes)) == 0 &&
      fcntl(file_.get(), F_ADD_SEALS, size_seals) == 0) {
    memory_ = map_whole(file_, bytes);
  }
  if (!memory_) throw std::system_error(errno, std::generic_category(), "cannot make shared memory");
}

std::shared_ptr<SharedMemory> SharedMemory::map(const Descriptor& file) {
  struct stat status {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & size_seals) != size_seals || fstat(file.get(), &status) != 0) return nullptr;
  Buffer memory = map_whole(file, status.st_size);
  return std::shared_ptr<SharedMemory>(
      memory ? new SharedMemory(Descriptor(), std::move(memory), status.st_size, false) : nullptr);
}

std::shared_ptr<SharedMemory> SharedMemory::on_gpu(GpuDevice& gpu, std::size_t bytes) {
  GpuDevice::Shared shared = gpu.allocate_shared(bytes);
  Descriptor file(shared.descriptor);
  return std::shared_ptr<SharedMemory>(
      shared.memory ? new SharedMemory(std::move(file), std::move(shared.memory), bytes, true) : nullptr);
}

std::shared_ptr<SharedMemory> SharedMemory::map_on_gpu(GpuDevice& gpu, const Descriptor& file,
                                                       std::size_t bytes) {
  Buffer memory = gpu.map_shared(file.get(), bytes);
  return std::shared_ptr<SharedMemory>(memory ? new SharedMemory(Descriptor(), std::move(memory), bytes, true)
                                              : nullptr);
}

Descriptor PrivateSocket::accept() const {
  Descriptor connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  // For example, the process is out of descriptors. The listener would then stay ready for ever, and its
  // thread would spin.
  if (!connection && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
    throw std::system_error(errno, std::generic_category(), "cannot accept a connection from a rank");
  return connection;
}

bool send_note(int socket, std::span<const std::byte> note, int descriptor) {
  Parcel parcel(note);
  cmsghdr* rights = CMSG_FIRSTHDR(&parcel.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(descriptor));
  if (descriptor < 0) parcel.header.msg_controllen = 0;
  return sendmsg(socket, &parcel.header, MSG_NOSIGNAL | MSG_DONTWAIT) == std::ssize(note);
}

// The kernel never splits a write this short, so part of a note is a peer's mistake.
NoteStatus receive_note(int socket, std::span<std::byte> note, Descriptor& descriptor) {
  Parcel parcel(note);
  const ssize_t size = recvmsg(socket, &parcel.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size < 0) return errno == EAGAIN ? NoteStatus::none_yet : NoteStatus::closed;
  int number = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&parcel.header))
    std::memcpy(&number, CMSG_DATA(rights), sizeof(number));
  descriptor = Descriptor(number);
  // If its descriptor was lost, a note would be taken to mean the memory of an earlier note.
  const bool is_whole = size == std::ssize(note) && (parcel.header.msg_flags & MSG_CTRUNC) == 0;
  return is_whole ? NoteStatus::received : NoteStatus::closed;
}

Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) throw std::system_error(errno, std::generic_category(), "cannot make an eventfd");
}

void Doorbell::ring() const {
  eventfd_write(event_.get(), 1);
}

void Doorbell::reset() const {
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

}  // namespace baton::kernels

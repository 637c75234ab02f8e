// Memory that two processes share, and the Unix sockets over which one hands it to the other. The memory has
// no name, so only a process that was given its descriptor can reach it, and it ends with its last user.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "kernels/gpu.hpp"

namespace baton::kernels {

// Owns a file descriptor, or none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

class SharedMemory {
 public:
  // Makes zeroed memory whose size nobody can change. Throws std::system_error.
  SharedMemory(const char* purpose, std::size_t bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  // Maps another process's SharedMemory. Null if the descriptor is of anything else, or cannot be mapped.
  static std::shared_ptr<SharedMemory> map(const Descriptor& file);

  // Make and map shared GPU memory, which the CPU cannot read. Null where CUDA refuses.
  static std::shared_ptr<SharedMemory> on_gpu(GpuDevice& gpu, std::size_t bytes);
  static std::shared_ptr<SharedMemory> map_on_gpu(GpuDevice& gpu, const Descriptor& file, std::size_t bytes);

  // Lets this GPU copy to and from this host memory at full speed.
  void pin_for(GpuDevice& gpu) { pin_ = gpu.pin(bytes()); }

  bool is_on_gpu() const { return is_on_gpu_; }
  std::span<std::byte> bytes() const { return {memory_.get(), size_}; }
  // Only the process that made the memory keeps a descriptor.
  int descriptor() const { return file_.get(); }

 private:
  SharedMemory(Descriptor file, Buffer memory, std::size_t size, bool is_on_gpu)
      : file_(std::move(file)), memory_(std::move(memory)), size_(size), is_on_gpu_(is_on_gpu) {}

  Descriptor file_;
  Buffer memory_;
  std::size_t size_;
  bool is_on_gpu_ = false;
  Buffer pin_;
};

// A rank's listening Unix stream socket, to which only the cluster's own processes can connect, and a
// function that connects to its peers' sockets. No socket here blocks.
struct PrivateSocket {
  Descriptor listener;
  std::string address;
  std::function<Descriptor(const std::string& address)> connect;  // None if nothing listens there.

  Descriptor accept() const;  // None if no connection waits.
};

// Sends a note of a few bytes, and with them a copy of `descriptor` unless that is -1. Returns whether the
// note was sent. Notes are so few and so short that a socket always has space, so a failure means that the
// connection is of no more use.
bool send_note(int socket, std::span<const std::byte> note, int descriptor = -1);

enum class NoteStatus { received, none_yet, closed };

// Fills `note`, and takes the descriptor that came with it, if any.
NoteStatus receive_note(int socket, std::span<std::byte> note, Descriptor& descriptor);

// An eventfd. ring() makes a poll() on descriptor() return, from any thread.
class Doorbell {
 public:
  Doorbell();

  int descriptor() const { return event_.get(); }
  void ring() const;
  void reset() const;

 private:
  Descriptor event_;
};

}  // namespace baton::kernels

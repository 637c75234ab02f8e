// A forked process that a test can talk to, freeze and kill. It dies with its handle, or with the test.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "kernels/transport/shared_memory.hpp"

namespace baton::tests {

// Lines of text between two processes.
class Channel {
 public:
  explicit Channel(int socket = -1) : socket_(socket) {}

  void say(const std::string& line) const;
  std::string hear() const;  // Throws if the other side ends first.

 protected:
  int socket_;
};

// UCX's thread does not survive a fork, so a test forks only while it has no UCX object of its own.
class Child : public Channel {
 public:
  // The process exits with 0 when `body` returns, and with 1 if it throws.
  explicit Child(const std::function<void(const Channel&)>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void freeze() const;
  void thaw() const;
  void kill();
  int join();  // The status from waitpid.

  // Whether the process stops running, so that it neither spins nor polls.
  bool falls_asleep() const;

 private:
  pid_t pid_;
  bool reaped_ = false;
};

// In a folder that the test and its children share, and that ends with the test.
kernels::PrivateSocket new_private_socket();

// For use in a child, where doctest cannot report.
void expect(bool condition, const std::string& what);

// How often a test repeats a fault: BATON_FAULT_ROUNDS, or a few times.
int fault_rounds();

}  // namespace baton::tests

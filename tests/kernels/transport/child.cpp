#include "tests/kernels/transport/child.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <thread>

namespace baton::tests {
namespace {

// Made before any fork. Children never run its destructor.
struct SocketFolder {
  SocketFolder() { expect(mkdtemp(path.data()) != nullptr, "a temporary folder"); }
  ~SocketFolder() { std::filesystem::remove_all(path); }

  std::string path = "/tmp/baton-transport-XXXXXX";
} const socket_folder;

// `call` is bind or connect.
kernels::Descriptor socket_at(const std::string& name, int (*call)(int, const sockaddr*, socklen_t)) {
  kernels::Descriptor made(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  (socket_folder.path + "/" + name).copy(address.sun_path, sizeof(address.sun_path) - 1);
  const bool is_done = call(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
  return is_done ? std::move(made) : kernels::Descriptor();
}

long long cpu_nanoseconds(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  expect(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0, "a CPU clock");
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

[[noreturn]] void run_child(const std::function<void(const Channel&)>& body, int socket) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(Channel(socket));
  } catch (const std::exception& error) {
    std::cerr << "child " << getpid() << ": " << error.what() << '\n';
    _exit(1);
  }
  _exit(0);
}

}  // namespace

void expect(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error("expected " + what);
}

kernels::PrivateSocket new_private_socket() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  const std::string name = std::to_string(getpid()) + "." + std::to_string(now);
  kernels::Descriptor listener = socket_at(name, bind);
  expect(listen(listener.get(), SOMAXCONN) == 0, "a socket that listens");
  return {std::move(listener), name, [](const std::string& peer) { return socket_at(peer, connect); }};
}

int fault_rounds() {
  const char* rounds = std::getenv("BATON_FAULT_ROUNDS");
  return rounds != nullptr ? std::stoi(rounds) : 6;
}

void Channel::say(const std::string& line) const {
  const std::string text = line + '\n';
  expect(send(socket_, text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text), "a listener");
}

std::string Channel::hear() const {
  std::string line;
  char letter = 0;
  while (true) {
    expect(read(socket_, &letter, 1) == 1, "a line from the other process");
    if (letter == '\n') return line;
    line += letter;
  }
}

Child::Child(const std::function<void(const Channel&)>& body) {
  std::array<int, 2> sockets{};
  expect(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) == 0, "a socket pair");
  pid_ = fork();
  expect(pid_ >= 0, "a fork");
  if (pid_ == 0) {
    close(sockets[0]);
    run_child(body, sockets[1]);
  }
  close(sockets[1]);
  socket_ = sockets[0];
}

Child::~Child() {
  kill();
  close(socket_);
}

void Child::freeze() const {
  ::kill(pid_, SIGSTOP);
  siginfo_t info{};
  waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
  expect(info.si_code == CLD_STOPPED, "a live child to freeze");
}

void Child::thaw() const {
  ::kill(pid_, SIGCONT);
}

void Child::kill() {
  if (reaped_) return;
  ::kill(pid_, SIGKILL);
  join();
}

int Child::join() {
  int status = 0;
  waitpid(pid_, &status, 0);
  reaped_ = true;
  return status;
}

bool Child::falls_asleep() const {
  for (int attempt = 0; attempt < 50; ++attempt) {
    const long long before = cpu_nanoseconds(pid_);
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    if (cpu_nanoseconds(pid_) == before) return true;
  }
  return false;
}

}  // namespace baton::tests

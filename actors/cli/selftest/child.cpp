#include "actors/cli/selftest/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <sstream>
#include <system_error>

namespace baton::selftest {

Command baton_command(Command arguments) {
  arguments.insert(arguments.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  return arguments;
}

bool is_on_path(const std::string& program) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((std::filesystem::path(folder) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

Child::Child(const Command& command, const std::filesystem::path& log) {
  const kernels::Descriptor errors(
      log.empty() ? dup(STDERR_FILENO) : open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!errors) throw std::system_error(errno, std::generic_category(), "cannot write " + log.string());
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0 || (pid_ = fork()) < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start " + command.front());
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
    execvp(words.front(), words.data());
    _exit(127);
  }
  close(ends[1]);
  output_ = kernels::Descriptor(ends[0]);
}

Child::~Child() {
  if (!status_) kill(pid_, SIGKILL);
  wait();
}

std::optional<std::string> Child::read_line(Clock::time_point deadline) {
  using std::chrono::milliseconds;
  while (unread_.find('\n') == std::string::npos) {
    const milliseconds left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return std::nullopt;
    pollfd ready{output_.get(), POLLIN};
    if (poll(&ready, 1, static_cast<int>(std::min(left, milliseconds(60'000)).count())) <= 0) continue;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(output_.get(), bytes.data(), bytes.size());
    if (count <= 0) return std::nullopt;
    unread_.append(bytes.data(), count);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

bool Child::has_ended() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return status_.has_value();
}

int Child::wait() {
  for (int status = 0; !status_;) {
    if (waitpid(pid_, &status, 0) == pid_ || errno != EINTR) status_ = status;
  }
  return WIFEXITED(*status_) ? WEXITSTATUS(*status_) : 128 + WTERMSIG(*status_);
}

}  // namespace baton::selftest

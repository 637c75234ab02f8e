#include "model/text/grammar/grammar_sandbox.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <new>
#include <optional>
#include <system_error>

namespace baton::model {
namespace {

using namespace std::chrono;

// The child's exit status. Sanitizers use 1.
enum Verdict : int { done = 0, refused = 10, out_of_memory = 11, unheard = 12 };

[[noreturn]] void fail(const char* action) {
  throw std::system_error(errno, std::generic_category(), action);
}

std::size_t mapped_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

void confine(const GrammarLimits& limits, int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(output, STDOUT_FILENO);
  close(STDIN_FILENO);
  closefrom(STDERR_FILENO);

  const rlim_t most_mapped = mapped_bytes() + limits.memory_bytes;
  const rlimit memory{most_mapped, most_mapped};
  setrlimit(RLIMIT_AS, &memory);
  std::set_new_handler([] { _exit(out_of_memory); });
  prctl(PR_SET_DUMPABLE, 0);  // A crash leaves no core file.

  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPROF, SIG_DFL);
  const milliseconds::rep time = limits.processor_time.count();
  const itimerval timer{.it_value = {time / 1000, time % 1000 * 1000}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

[[noreturn]] void answer(std::string_view text, Verdict verdict) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written < 0) _exit(unheard);
    text.remove_prefix(written);
  }
  _exit(verdict);
}

// A refusal is written as a line with its field, and then its cause.
[[noreturn]] void be_child(const std::function<std::string()>& work) {
  try {
    answer(work(), done);
  } catch (const GrammarError& error) {
    answer(fmt::format("{}\n{}", error.field(), error.what()), refused);
  } catch (const std::exception& error) {
    answer(fmt::format("\n{}", error.what()), refused);
  }
}

bool is_readable(int descriptor) {
  pollfd readable{.fd = descriptor, .events = POLLIN};
  return poll(&readable, 1, 0) > 0;
}

// Nothing, if the child has not finished in time or is interrupted.
std::optional<std::string> read_all(int input, int interrupt) {
  const auto deadline = steady_clock::now() + longest_sandbox_wait;
  std::string text;
  std::array<char, 1 << 16> buffer;
  while (steady_clock::now() < deadline) {
    std::array<pollfd, 2> readable{{{.fd = input, .events = POLLIN}, {.fd = interrupt, .events = POLLIN}}};
    if (poll(readable.data(), readable.size(), 1000) <= 0) continue;
    if (readable[1].revents != 0) break;
    const ssize_t count = read(input, buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count > 0) text.append(buffer.data(), count);
  }
  return std::nullopt;
}

int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail("could not wait for the grammar compiler");
  }
  return status;
}

std::string cause_of(int status, const GrammarLimits& limits) {
  if (WIFEXITED(status) && WEXITSTATUS(status) == out_of_memory) {
    return fmt::format("it takes more than {} MiB to compile", limits.memory_bytes >> 20);
  }
  return "the grammar compiler crashed on it";
}

}  // namespace

std::string run_sandboxed(const GrammarLimits& limits, const std::function<std::string()>& work,
                          int interrupt) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("could not start the grammar compiler");
  const pid_t child = fork();
  if (child == 0) {
    confine(limits, ends[1]);
    be_child(work);
  }
  close(ends[1]);
  std::optional<std::string> text = child > 0 ? read_all(ends[0], interrupt) : std::nullopt;
  close(ends[0]);
  if (child < 0) fail("could not start the grammar compiler");
  if (!text) kill(child, SIGKILL);

  const int status = wait_for(child);
  if (!text && is_readable(interrupt)) throw GrammarUnfinished("its compile was interrupted");
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF) {
    throw GrammarUnfinished(
        fmt::format("it takes more than {} s to compile", duration<double>(limits.processor_time).count()));
  }
  if (!text || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
    throw std::runtime_error("the grammar compiler was killed, or got no processor");
  if (WIFEXITED(status) && WEXITSTATUS(status) == done) return std::move(*text);
  if (WIFEXITED(status) && WEXITSTATUS(status) == refused) {
    const std::size_t line_end = text->find('\n');
    throw GrammarError(text->substr(line_end + 1), text->substr(0, line_end));
  }
  throw GrammarError(cause_of(status, limits));
}

}  // namespace baton::model

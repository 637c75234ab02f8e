#include "actors/node/supervisor/process_edge.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace baton::actors {
namespace {

// Wakes run() for a task. Nothing else uses this signal, and a SIGURG from outside does no harm.
constexpr int task_signal = SIGURG;

sigset_t awaited_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD, task_signal}) sigaddset(&signals, signal);
  return signals;
}

int write_to_memory_file(const Message& message) {
  const int file = memfd_create("baton-launch", MFD_CLOEXEC);
  if (file >= 0 && message.SerializeToFileDescriptor(file) && lseek(file, 0, SEEK_SET) == 0) return file;
  const int error = errno;
  close(file);
  throw std::system_error(error, std::generic_category());
}

// Runs the same executable as this process, even if its file has been replaced since. The child gets its own
// process group, so that Ctrl-C reaches only the node, which then drains.
pid_t spawn_child(const msg::Launch& launch, const std::vector<int>& inherited) {
  const int launch_file = write_to_memory_file(launch);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, launch_file, STDIN_FILENO);
  // The descriptors are first copied to higher numbers, since one of them may now have the number that
  // another is to get.
  const int spare = std::max(std::ranges::max(inherited), tls_pair_descriptor) + 1;
  for (int index = 0; index < std::ssize(inherited); ++index)
    posix_spawn_file_actions_adddup2(&files, inherited[index], spare + index);
  for (int index = 0; index < std::ssize(inherited); ++index)
    posix_spawn_file_actions_adddup2(&files, spare + index, inherited_descriptor + index);
  posix_spawn_file_actions_addclosefrom_np(&files, inherited_descriptor + static_cast<int>(inherited.size()));

  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  std::array<std::string, 3> words = {"baton", "child", launch.process().name()};
  const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(launch_file);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return pid;
}

// A thread's stat reads "1234 (its name) R ...". R means running or waiting for a CPU core, and D means
// waiting for the disk.
bool has_busy_thread(pid_t pid) {
  std::error_code gone;
  std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", pid), gone);
  for (; !gone && thread != std::filesystem::directory_iterator(); thread.increment(gone)) {
    std::string stat;
    std::getline(std::ifstream(thread->path() / "stat"), stat);
    if (stat.find(") R ") != std::string::npos || stat.find(") D ") != std::string::npos) return true;
  }
  return false;
}

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const char* name = sigabbrev_np(WTERMSIG(status));
  return name == nullptr ? fmt::format("was killed by signal {}", WTERMSIG(status))
                         : fmt::format("was killed by SIG{}", name);
}

}  // namespace

void ProcessEdge::block_signals() {
  // A parent can leave SIGCHLD ignored, and then there would be no child to reap.
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t signals = awaited_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

ProcessEdge::ProcessEdge(Runtime& runtime, const msg::Process& node, Inheritance inheritance)
    : runtime_(runtime),
      outbox_(runtime.outbox(process_edge(node).address)),
      inheritance_(std::move(inheritance)),
      main_thread_(pthread_self()) {}

std::string ProcessEdge::run() {
  const sigset_t signals = awaited_signals();
  while (!exit_) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal == SIGINT || signal == SIGTERM) outbox_->send(node(outbox_->process()), msg::Shutdown());
    if (signal == SIGHUP) {
      spdlog::info("SIGHUP: reading the config and the key files again");
      msg::Reload reload;
      *reload.mutable_node() = outbox_->process();
      outbox_->send(node(outbox_->process()), std::move(reload));
    }
    reap();
    tasks_.run_pending();
  }
  return *exit_;
}

void ProcessEdge::carry_out(const msg::StartProcess& start) {
  const msg::Process& process = start.process();
  msg::Launch launch = is_rank(process) ? launches_.at(start.generation()) : launches_.back();
  *launch.mutable_process() = process;
  try {
    const Inheritance& held = inheritance_;
    std::vector inherited{held.weights, held.host_pool, held.model_files};
    if (is_rank(process) && held.draft_weights >= 0) inherited.push_back(held.draft_weights);
    if (process.name() == front_name)
      inherited = {held.http_socket, held.api_keys, held.model_files, held.origins, held.tls_pair};
    if (process.name() == coordinator_name)
      std::ranges::fill(inherited, held.model_files);  // It needs none of them.
    const pid_t pid = spawn_child(launch, inherited);
    children_[pid] = process;
    auto started = msg::about<msg::ProcessStarted>(process);
    started.set_pid(pid);
    outbox_->send(supervisor_of(process), std::move(started));
  } catch (const std::system_error& error) {
    report_exit(process, fmt::format("could not be started: {}", error.what()), false);
  }
}

void ProcessEdge::carry_out(const msg::KillProcess& kill) {
  if (const auto pid = pid_of(kill.process())) ::kill(*pid, SIGKILL);
}

void ProcessEdge::carry_out(const msg::SampleProcess& sample) {
  const auto pid = pid_of(sample.process());
  if (!pid) return;
  auto result = msg::about<msg::ProcessSample>(sample.process());
  result.set_busy(has_busy_thread(*pid));
  outbox_->send(supervisor_of(sample.process()), std::move(result));
}

void ProcessEdge::carry_out(const msg::SignalProcess& order) {
  if (const auto pid = pid_of(order.process())) ::kill(*pid, order.signal());
}

void ProcessEdge::carry_out(const msg::Exit& exit) {
  exit_ = exit.error();
}

void ProcessEdge::wake() const {
  pthread_kill(main_thread_, task_signal);
}

void ProcessEdge::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (const auto child = children_.extract(pid))
      report_exit(child.mapped(), describe_exit(status), WIFSIGNALED(status));
  }
}

void ProcessEdge::report_exit(const msg::Process& process, const std::string& how, bool signalled) {
  runtime_.clean_up_after(process);
  auto exited = msg::about<msg::ProcessExited>(process);
  exited.set_how(how);
  exited.set_signalled(signalled);
  outbox_->send(supervisor_of(process), std::move(exited));
}

std::optional<pid_t> ProcessEdge::pid_of(const msg::Process& process) const {
  for (const auto& [pid, child] : children_) {
    if (child == process) return pid;
  }
  return std::nullopt;
}

}  // namespace baton::actors

#include "actors/cli/serve/process_settings.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <fstream>

namespace baton::cli {

void ignore_stray_signals() {
  // SIGPIPE comes from a closed log pipe, and SIGXFSZ from a limit on file size, which is handled like a full
  // disk. Log rotators and job schedulers send the rest.
  for (const int number : {SIGPIPE, SIGXFSZ, SIGHUP, SIGUSR1, SIGUSR2}) std::signal(number, SIG_IGN);
  // Linux keeps a blocked signal even if it is ignored. Children start with nothing blocked.
  sigset_t hang_up;
  sigemptyset(&hang_up);
  sigaddset(&hang_up, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &hang_up, nullptr);
}

// PR_SET_DUMPABLE would also hide the children's threads from the watchdog, where /proc has hidepid.
void forbid_core_files() {
  // Linux pipes a core to a handler such as systemd-coredump whatever the limit is, unless it is exactly 1.
  rlimit limit{};
  getrlimit(RLIMIT_CORE, &limit);
  limit.rlim_cur = std::min<rlim_t>(1, limit.rlim_max);
  setrlimit(RLIMIT_CORE, &limit);
  // If the hard limit is 0, the handler still gets a core, but with none of the process's memory.
  std::ofstream("/proc/self/coredump_filter") << "0";
}

}  // namespace baton::cli

// Preloaded, it sets a process's wall clock off by CLOCK_OFF_BY seconds.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const long result = syscall(SYS_clock_gettime, clock, time);
  const char* seconds = std::getenv("CLOCK_OFF_BY");
  if (clock == CLOCK_REALTIME && seconds != nullptr) time->tv_sec += std::strtol(seconds, nullptr, 10);
  return static_cast<int>(result);
}

// Preloaded, it sets a process's wall clock off by CLOCK_OFF_BY seconds. If CLOCK_OFF_ONCE names a file, the
// clock is right until that file exists.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const long result = syscall(SYS_clock_gettime, clock, time);
  const char* seconds = std::getenv("CLOCK_OFF_BY");
  const char* file = std::getenv("CLOCK_OFF_ONCE");
  if (clock == CLOCK_REALTIME && seconds != nullptr && (file == nullptr || access(file, F_OK) == 0))
    time->tv_sec += std::strtol(seconds, nullptr, 10);
  return static_cast<int>(result);
}

extern "C" time_t time(time_t* copy) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (copy != nullptr) *copy = now.tv_sec;
  return now.tv_sec;
}

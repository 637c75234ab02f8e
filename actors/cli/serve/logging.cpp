#include "actors/cli/serve/logging.hpp"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "actors/cli/serve/log_format.hpp"
#include "actors/runtime/without_signals.hpp"

namespace baton::cli {

namespace {

// systemd gives the device and inode of the stream that leads to its journal.
bool logs_to_journal() {
  const char* journal = std::getenv("JOURNAL_STREAM");
  struct stat stream {};
  return journal != nullptr && fstat(STDERR_FILENO, &stream) == 0 &&
         journal == fmt::format("{}:{}", stream.st_dev, stream.st_ino);
}

}  // namespace

void start_logging(const std::string& process, const std::string& format) {
  constexpr std::size_t queued_lines = 8192;
  without_signals([] { spdlog::init_thread_pool(queued_lines, 1); });
  spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>(process));
  spdlog::set_formatter(make_formatter(format, logs_to_journal()));
}

// The flush queues behind the last line, so an empty queue means that this line is out.
void flush_log() {
  using namespace std::chrono_literals;
  spdlog::default_logger()->flush();
  for (auto waited = 0ms; waited < 1s && spdlog::thread_pool()->queue_size() > 0; waited += 1ms) {
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace baton::cli

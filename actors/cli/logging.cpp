#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "actors/cli/commands.hpp"

namespace baton::cli {

void start_logging(const std::string& process) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt(process));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l %n: %v");
}

}  // namespace baton::cli

#include "actors/cli/bench/bench.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "actors/cli/bench/clients.hpp"
#include "actors/cli/bench/openai.hpp"
#include "actors/cli/bench/output_files.hpp"
#include "actors/cli/bench/plot.hpp"
#include "actors/cli/bench/report.hpp"
#include "actors/cli/bench/result_file.hpp"

namespace baton::bench {
namespace {

constexpr double probe_seconds = 10;
constexpr std::size_t most_model_list_bytes = 16 << 20;

std::atomic<int> stop_signal = 0;

void trap_signals() {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int caught) { stop_signal = caught; });
  }
  std::signal(SIGPIPE, SIG_IGN);
}

// Each open try holds a socket.
void raise_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::pair<HttpEnding, std::string> fetch(HttpPool& pool, const std::string& url, double timeout_seconds) {
  std::optional<HttpEnding> ending;
  std::string body;
  const auto on_bytes = [&body](int, std::string_view bytes) {
    body += bytes;
    return body.size() < most_model_list_bytes;
  };
  pool.start(0, {url, "", timeout_seconds, on_bytes, [&ending](const HttpEnding& how) { ending = how; }});
  while (!ending) pool.wait(1);
  return {*ending, body};
}

// With --model, the server need not list its models, but it must still be reachable.
ServedModel choose_model(HttpPool& pool, const Options& options) {
  const std::string url = chat::api_url(options.url, "models");
  const auto [ending, body] = fetch(pool, url, probe_seconds);
  if (ending.status == 0) {
    throw std::runtime_error(
        fmt::format("no answer from {}: {}. Start a server, or set --url", url, ending.error));
  }
  if (ending.status == 401) {
    throw std::runtime_error(
        fmt::format("{} answered 401, so check OPENAI_API_KEY: {}", url, read_error(body)));
  }
  for (const ServedModel& model : read_models(body)) {
    if (options.model.empty() || model.name == options.model) return model;
  }
  if (!options.model.empty()) return {options.model};
  throw std::runtime_error(
      fmt::format("{} answered {} and lists no model: check --url, or set --model", url, ending.status));
}

void warn_of_long_requests(const Workload& workload, const ServedModel& model) {
  const auto is_too_long = [&model](const Arrival& arrival) {
    return model.context_length > 0 && arrival.prompt_tokens + arrival.output_tokens > model.context_length;
  };
  const auto count = std::count_if(workload.arrivals.begin(), workload.arrivals.end(), is_too_long);
  if (count == 0) return;
  fmt::print(stderr,
             "baton bench: {} of {} requests are longer than the server's context of {} tokens. They are "
             "sent all the same.\n",
             count, workload.arrivals.size(), model.context_length);
}

// A terminal gets one line that is rewritten. A log gets a new line now and then.
void play(Clients& clients, const Workload& workload) {
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  const std::string length = workload.seconds > 0 ? fmt::format(" of {:.0f}", workload.seconds) : "";
  const auto show = [&](const char* end) {
    const std::string line = fmt::format("{:.0f}{} s: {} sent, {} open, {}", clients.now(), length,
                                         clients.sent(), clients.open(), describe_counts(clients.ended()));
    std::fprintf(stderr, is_terminal ? "\r\x1b[K%s%s" : "%s%s", line.c_str(), end);
  };
  const double interval = is_terminal ? 0.25 : 5;
  for (double next_show = interval; !clients.done() && stop_signal == 0;) {
    clients.step();
    if (clients.now() < next_show) continue;
    show(is_terminal ? "" : "\n");
    next_show = clients.now() + interval;
  }
  show("\n");
}

Result measure(const Options& options) {
  const Workload workload = plan_workload(options);
  raise_file_limit();
  const char* api_key = std::getenv("OPENAI_API_KEY");
  HttpPool pool(api_key == nullptr ? "" : api_key);
  const ServedModel model = choose_model(pool, options);
  warn_of_long_requests(workload, model);

  trap_signals();
  Clients clients(options, workload, model.name, pool);
  play(clients, workload);
  Result result = clients.finish();
  result.title = options.title.empty() ? model.name : options.title;
  result.url = options.url;
  return result;
}

int benchmark(const Options& options) {
  const Result result = measure(options);
  const Summary summary = summarize(result);
  std::fputs(describe_run(result, summary).c_str(), stdout);
  const bool is_printed = std::fflush(stdout) == 0;
  if (!options.json_file.empty()) write_file(options.json_file, result_json(result, summary));
  if (!options.plot_file.empty()) write_file(options.plot_file, plot_svg({&result, 1}));
  if (!is_printed) throw std::runtime_error("cannot write to standard output");
  if (result.interrupted) return 128 + stop_signal;
  if (summary.tries[Outcome::completed] == 0) throw std::runtime_error("no request completed");
  return 0;
}

int compare(const Options& options) {
  std::vector<Result> results;
  for (const std::string& path : options.compare) results.push_back(read_result(path));
  write_file(options.plot_file, plot_svg(results));
  return 0;
}

}  // namespace

int run(const Options& options) {
  try {
    check_output_files(options);
    return options.compare.empty() ? benchmark(options) : compare(options);
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "baton bench: {}\n", error.what());
    return 1;
  }
}

}  // namespace baton::bench

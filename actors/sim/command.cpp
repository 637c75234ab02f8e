#include "actors/sim/command.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "actors/protocol/ending.hpp"
#include "actors/sim/run.hpp"

namespace baton::sim {
namespace {

// Made before each seed, since a signal handler may not format.
std::string how_to_repeat;

// A core's broken invariant ends the process, here as in production.
void name_the_seed(int signal) {
  std::ignore = write(STDERR_FILENO, how_to_repeat.data(), how_to_repeat.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void print_tally(const Options& options, const Tally& tally) {
  fmt::print("{} {} kept every promise\n", options.seeds, options.seeds == 1 ? "seed" : "seeds");
  const auto row = [](std::string_view name, std::int64_t count) { fmt::print("{:>12} {}\n", count, name); };
  row("messages", tally.messages);
  row("tokens, each checked", tally.tokens);
  row("restarts", tally.restarts);
  row("sessions that workers lost", tally.sessions_lost);
  row("elections", tally.elections);
  row("times that two coordinators were alive", tally.two_coordinators);
  row("answers that outlived a coordinator and completed", tally.outlived_coordinator);
  row("answers resumed at another gateway, from kept tokens", tally.resumed_from_kept);
  row("tokens that went through the router", tally.relayed_tokens);
  row("rechecks", tally.rechecks);
  row("groups blamed, each rightly", tally.blames);
  row("groups vacated", tally.groups_vacated);
  row("preemptions", tally.preemptions);
  row("of them for another tenant", tally.displacements);
  row("floods that tenants shared fairly", tally.floods);
  row("groups that a reload stopped", tally.retirements);
  row("requests that overflowed", tally.overflows);
  row("prompts that decode prefilled for prefill", tally.lent_prompts);
  row("drafts that were accepted", tally.accepted_drafts);
  row("drafts that were rejected", tally.rejected_drafts);
  row("pauses by slow readers", tally.pauses);
  row("credits", tally.credits);
  row("requests that the gateway had no time for", tally.gateway_refusals);
  row("troubles that `why` explained", tally.explanations);
  row("flushes", tally.flushes);
  row("answers resumed mid-stream and completed", tally.resumed);
  row("prompt tokens", tally.prompt_tokens);
  row("of them cached on a device", tally.device_hits);
  row("of them cached on the host", tally.host_hits);
  row("of them cached in storage", tally.storage_hits);
  for (const auto& [cause, count] : tally.endings) row("ended: " + cause_name(cause), count);
}

}  // namespace

int run(const Options& options) {
  if (options.trace) std::setvbuf(stdout, nullptr, _IOLBF, 0);  // An abort must not lose the last lines.
  for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, name_the_seed);
  const bool shows_progress = isatty(STDERR_FILENO) && !options.trace;
  Tally tally;
  for (std::uint64_t done = 0; done < options.seeds; ++done) {
    const std::uint64_t seed = options.seed + done;
    how_to_repeat = fmt::format("to see it again: baton sim --seed {} --trace{}{}\n", seed,
                                options.tenants ? " --tenants" : "",
                                options.two_coordinators ? " --two-coordinators" : "");
    if (shows_progress && done % 100 == 0) fmt::print(stderr, "{} of {}\r", done, options.seeds);
    try {
      tally += run_seed(seed, options.trace, {options.two_coordinators, options.tenants});
    } catch (const std::exception& error) {
      fmt::print(stderr, "baton: seed {}: {}\n{}", seed, error.what(), how_to_repeat);
      return 1;
    }
  }
  print_tally(options, tally);
  return 0;
}

}  // namespace baton::sim

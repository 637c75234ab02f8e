// The command line of `baton bench`. It is inline so that only the program's main file compiles CLI11.
#pragma once

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <limits>
#include <sstream>

#include "actors/cli/bench/options.hpp"
#include "actors/cli/client/number.hpp"

namespace baton::bench {
namespace flags {

inline constexpr double most_rate = 1e6;
inline constexpr double least_positive = 1e-6;

// One section of the help.
class Section {
 public:
  Section(CLI::App& command, const char* title) : command_(command), title_(title) {}

  // `read` stores the value, or returns false if the text is not what was `expected`.
  CLI::Option* value(const char* name, const char* type, const char* help, const std::string& expected,
                     const std::function<bool(std::string_view)>& read) {
    const auto store = [=](const std::string& text) {
      if (!read(text)) throw CLI::ValidationError(name, fmt::format("\"{}\" is not {}", text, expected));
    };
    return command_.add_option_function<std::string>(name, store, help)->type_name(type)->group(title_);
  }

  template <typename Number, typename Target>
  CLI::Option* number(const char* name, const char* type, Target& target, Number least, Number most,
                      const char* help) {
    const char* kind = std::is_integral_v<Number> ? "whole number" : "number";
    const auto read = [=, &target](std::string_view text) {
      const auto parsed = read_number(text, least, most);
      if (parsed) target = *parsed;
      return parsed.has_value();
    };
    CLI::Option* option = value(name, type, help, fmt::format("a {} from {} to {}", kind, least, most), read);
    if constexpr (std::is_same_v<Target, Number>) {
      if (target >= least) option->default_str(fmt::format("{}", target));
    }
    return option;
  }

  CLI::Option* text(const char* name, const char* type, std::string& target, const char* help) {
    return command_.add_option(name, target, help)->type_name(type)->capture_default_str()->group(title_);
  }

  CLI::Option* flag(const char* name, bool& target, const char* help) {
    return command_.add_flag(name, target, help)->group(title_);
  }

 private:
  CLI::App& command_;
  const char* title_;
};

inline bool read_range(std::string_view text, TokenRange& range) {
  const std::size_t dash = text.find('-');
  const auto least = read_number(text.substr(0, dash), 1, most_tokens);
  const auto most = dash == text.npos ? least : read_number(text.substr(dash + 1), 1, most_tokens);
  if (!least || !most || *least > *most) return false;
  range = {*least, *most};
  return true;
}

inline bool read_phases(std::string_view text, std::vector<Phase>& phases) {
  std::istringstream list{std::string(text)};
  for (std::string phase; std::getline(list >> std::ws, phase, ',');) {
    const std::size_t at = phase.find('@');
    if (at == phase.npos) return false;
    const auto seconds = read_number(phase.substr(0, at), least_positive, most_seconds);
    const auto rate = read_number(phase.substr(at + 1), 0.0, most_rate);
    if (!seconds || !rate) return false;
    phases.push_back({*seconds, *rate});
  }
  return !phases.empty();
}

inline void add_range(Section& section, const char* name, TokenRange& range, const char* help) {
  const auto read = [&range](std::string_view text) { return read_range(text, range); };
  section.value(name, "N[-M]", help, "a count of tokens such as 100, or a range such as 50-200", read)
      ->default_str(std::to_string(range.least))
      ->excludes("--trace");
}

inline void add_server(Section section, Options& options) {
  section.text("--url", "URL", options.url, "May end in /v1. The key is taken from OPENAI_API_KEY");
  section.text("--model", "NAME", options.model, "By default, the first of /v1/models");
}

inline void add_arrivals(Section section, Options& options) {
  section.number("--rate", "R", options.rate, least_positive, most_rate, "Poisson arrivals per second");
  section.number("--duration", "S", options.duration, least_positive, most_seconds,
                 "Seconds of arrivals: 20, unless --requests or --trace sets the end");
  section.number("--requests", "N", options.requests, 1, most_requests, "Stop after this many arrivals");
  const auto read = [&options](std::string_view text) { return read_phases(text, options.phases); };
  section.value("--phases", "S@R,...", "Seconds and rate of each phase", "like 30@1,10@8,30@1", read)
      ->excludes("--rate", "--duration");
  section.number("--concurrency", "N", options.concurrency, 1, 1'000'000, "A closed loop of N clients")
      ->excludes("--rate", "--phases");
  section.number("--seed", "N", options.seed, 0, std::numeric_limits<int>::max(),
                 "Fixes times, lengths and words. Without it, only the words change between runs");
}

inline void add_trace(Section section, Options& options) {
  section.text("--trace", "FILE", options.trace, "Replay a Mooncake JSONL or Azure CSV file")
      ->excludes("--rate", "--phases", "--concurrency");
  section.number("--length-scale", "X", options.length_scale, least_positive, 1e3, "Multiplies its lengths")
      ->needs("--trace");
  section
      .number("--time-scale", "X", options.time_scale, 0.0, 1e6, "Multiplies its times: 2 is half as fast")
      ->needs("--trace");
}

inline void add_requests(Section section, Options& options) {
  add_range(section, "--prompt-tokens", options.prompt_tokens, "Length of a prompt, or of each turn");
  add_range(section, "--output-tokens", options.output_tokens, "Length of an answer");
  section.flag("--chat", options.chat, "Use /v1/chat/completions, not /v1/completions");
  section.number("--turns", "N", options.turns, 1, 10'000, "Each arrival is a chat of N turns")
      ->excludes("--trace");
  section.number("--think-time", "S", options.think_time, 0.0, most_seconds, "Seconds between turns")
      ->needs("--turns");
  section.flag("--token-ids", options.token_ids, "Send token ids, for prompts of exact length")
      ->excludes("--chat", "--turns");
  section.flag("--allow-eos", options.allow_eos, "Leave out ignore_eos, which strict servers reject");
}

inline void add_clients(Section section, Options& options) {
  section.number("--patience", "S", options.patience, least_positive, most_seconds,
                 "Hang up after S seconds with no first token");
  section.number("--retries", "N", options.retries, 0, 10'000, "Further tries of a request that fails");
  section.number("--retry-delay", "S", options.retry_delay, 0.0, most_seconds,
                 "Seconds before a retry, if there is no Retry-After");
  section.flag("--ignore-retry-after", options.ignore_retry_after, "Always wait for --retry-delay");
  section.number("--timeout", "S", options.timeout, 0.001, most_seconds, "The longest that a try may take");
}

inline void add_output(Section section, Options& options) {
  section.text("--json", "FILE", options.json_file, "Write the summary and a record of each try");
  section.text("--plot", "FILE", options.plot_file, "Draw the run as an SVG");
  section.text("--title", "TEXT", options.title, "Names the run in both");
}

inline void add_compare(CLI::App& command, Options& options) {
  CLI::Option* compare = command.add_option("--compare", options.compare)
                             ->description("Send nothing: draw earlier --json files side by side")
                             ->type_name("FILE")
                             ->group("Output")
                             ->needs("--plot");
  compare->excludes("--json", "--title", "--url", "--trace");
}

}  // namespace flags

inline void add_flags(CLI::App& command, Options& options) {
  flags::add_server({command, "Server"}, options);
  flags::add_arrivals({command, "Arrivals"}, options);
  flags::add_trace({command, "Traces"}, options);
  flags::add_requests({command, "Requests"}, options);
  flags::add_clients({command, "Clients"}, options);
  flags::add_output({command, "Output"}, options);
  flags::add_compare(command, options);
  command.footer(
      "Examples:\n"
      "  baton bench --concurrency 8 --duration 60\n"
      "  baton bench --phases 30@1,10@8,30@1 --patience 6 --retries 2 --plot burst.svg\n"
      "  baton bench --trace conversation_trace.jsonl --length-scale 0.02 --duration 120\n"
      "  baton bench --compare before.json after.json --plot both.svg");
}

}  // namespace baton::bench

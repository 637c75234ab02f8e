// The `baton` program: reads the command line and runs one subcommand.
#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <functional>

#include "actors/cli/bench/bench.hpp"
#include "actors/cli/bench/flags.hpp"
#include "actors/cli/chat/chat.hpp"
#include "actors/cli/commands.hpp"
#include "actors/cli/selftest/selftest.hpp"
#include "actors/cli/verify/verify.hpp"
#include "actors/runtime/runtime.hpp"
#include "actors/sim/command.hpp"
#include "model/text/grammar/grammar_helper.hpp"

namespace baton::cli {
namespace {

struct Arguments {
  std::string config_file;
  UpOptions up;
  CertsOptions certs;
  CheckOptions check;
  ImportOptions sglang;
  ConsoleOptions console;
  ReplayOptions replay;
  chat::Options chat;
  bench::Options bench;
  verify::Options verify;
  selftest::Options selftest;
  sim::Options sim;
  std::function<int()> command;
};

CLI::App& add_command(CLI::App& app, Arguments& arguments, const char* name, const char* help,
                      std::function<int()> command) {
  return *app.add_subcommand(name, help)->callback([&arguments, command = std::move(command)] {
    arguments.command = command;
  });
}

void add_config(CLI::App& command, Arguments& arguments) {
  command.add_option("CONFIG", arguments.config_file, "The cluster's TOML file")->required();
}

void add_config_or_model(CLI::App& command, std::string& argument) {
  command.add_option("CONFIG_OR_MODEL", argument, "The cluster's TOML file, or a model's folder or hub name")
      ->required();
}

void add_model_flags(CLI::App& command, ModelFlags& flags) {
  for (const ModelFlag& flag : model_flags) {
    command
        .add_option_function<std::string>(
            flag.name, [&](const std::string& value) { flags[flag.name] = value; }, flag.help)
        ->group("With a MODEL");
  }
}

void add_node(CLI::App& command, std::string& node, const char* help) {
  command.add_option("--node", node, help)->envname("BATON_NODE");
}

void add_certs_command(CLI::App& app, Arguments& arguments) {
  CertsOptions& options = arguments.certs;
  auto& command =
      add_command(app, arguments, "certs", "Make the certificates that a config's nodes lack", [&] {
        options.config_file = arguments.config_file;
        return certs(options);
      });
  add_config(command, arguments);
  CLI::Option* renew =
      command.add_flag("--renew", options.renew,
                       "Replace the authority and all certificates; the earlier ones are still trusted");
  command
      .add_flag("--revoke", options.revoke,
                "Once all hosts have the renewed files: stop trusting the earlier ones")
      ->excludes(renew);
  command.add_option("--days", options.days, "How long a new authority and its certificates are valid")
      ->check(CLI::Range(1, 36500))
      ->capture_default_str();
}

void add_cluster_commands(CLI::App& app, Arguments& arguments) {
  auto& up_command = add_command(app, arguments, "up", "Serve, until SIGINT or SIGTERM drains this node",
                                 [&] { return up(arguments.up); });
  add_config_or_model(up_command, arguments.up.config_or_model);
  add_node(up_command, arguments.up.node, "The [[node]] to run; by default, the one named like this host");
  up_command
      .add_option("--certificate", arguments.up.certificate_file,
                  "Its .pem file; by default, the one in tls_dir")
      ->envname("BATON_CERTIFICATE");
  add_model_flags(up_command, arguments.up.flags);

  add_certs_command(app, arguments);

  auto& check_command = add_command(app, arguments, "check", "Validate a config and print its memory plan",
                                    [&] { return check(arguments.check); });
  add_config_or_model(check_command, arguments.check.config_or_model);
  add_node(check_command, arguments.check.node, "The [[node]] to plan for; by default, each in turn");
  auto* gpu_memory = check_command.add_option("--gpu-memory", arguments.check.gpu_memory,
                                              "Plan for another host, with GPUs of this size, such as 180GB");
  check_command.add_option("--model", arguments.check.model_folder,
                           "Plan for the config.json in this folder");
  add_model_flags(check_command, arguments.check.flags);
  check_command
      .add_option("--gpu-count", arguments.check.gpu_count, "How many GPUs of that size; by default 1")
      ->check(CLI::Range(1, 64))
      ->needs(gpu_memory)
      ->group("With a MODEL");
  check_command
      .add_flag("--print-config", arguments.check.print_config, "Print the config that `baton up` would make")
      ->group("With a MODEL");

  auto& console_command = add_command(app, arguments, "console", "Look inside a running cluster",
                                      [&] { return console(arguments.console); });
  add_config_or_model(console_command, arguments.console.config_or_model);
  add_node(console_command, arguments.console.node,
           "The [[node]] to ask; by default, the first that runs on this host");
  console_command.add_option("-c,--command", arguments.console.command,
                             "Run one command, such as help, and exit");
  console_command.add_flag("--json", arguments.console.json, "Print JSON");

  // Its argument is there for whoever reads the process list.
  add_command(app, arguments, "child", "", child).group("")->allow_extras();
  add_command(app, arguments, model::grammar_helper_command, "", model::run_grammar_helper).group("");
}

void add_import_command(CLI::App& app, Arguments& arguments) {
  ImportOptions& options = arguments.sglang;
  auto& command =
      add_command(app, arguments, "import-sglang", "Print the config for SGLang's launch commands",
                  [&] { return import_sglang(options); });
  command.add_option("FILE", options.files,
                     "Shell text, systemd units or variables, for the servers and the router; by default, "
                     "standard input");
  auto* gpu_memory = command.add_option("--gpu-memory", options.gpu_memory,
                                        "The size of a GPU, such as 180GB, to convert --hicache-ratio");
  command.add_option("--model", options.model_folder, "Convert it for the config.json in this folder")
      ->needs(gpu_memory);
}

void add_client_commands(CLI::App& app, Arguments& arguments) {
  auto& chat_command =
      add_command(app, arguments, "chat", "Talk to a running cluster, with OPENAI_API_KEY as the key",
                  [&] { return chat::run(arguments.chat); });
  chat_command.add_option("--url", arguments.chat.url, "The server")->capture_default_str();
  chat_command.add_option("PROMPT", arguments.chat.prompt, "Ask this and exit");
  chat::Sampling& sampling = arguments.chat.sampling;
  chat_command
      .add_option("--temperature", sampling.temperature,
                  "0 is greedy; by default the model's own, or else 0.2")
      ->check(CLI::Range(0.0, 100.0));
  chat_command.add_option("--top-p", sampling.top_p, "By default the model's own, or else 0.9")
      ->check(CLI::Range(0.0, 1.0));
  chat_command.add_option("--seed", sampling.seed, "Makes the answers repeatable");
  chat_command.add_option("--max-tokens", sampling.max_tokens, "The longest answer")
      ->check(CLI::Range(1, 1 << 30));

  auto& bench_command = add_command(app, arguments, "bench", "Put load on any server with OpenAI's API",
                                    [&] { return bench::run(arguments.bench); });
  bench::add_flags(bench_command, arguments.bench);
}

void add_verify_command(CLI::App& app, Arguments& arguments) {
  verify::Options& options = arguments.verify;
  auto& command = add_command(app, arguments, "verify",
                              "Test a running model's recall, and its logprobs against another server's",
                              [&] { return verify::run(options); });
  command.add_option("--url", options.url, "The server")->capture_default_str();
  command.add_option("--against", options.other_url, "Another server with the same model");
  command
      .add_option("--lengths", options.lengths,
                  "In tokens; by default from 1024, fourfold, up to the context limit")
      ->delimiter(',')
      ->check(CLI::Range(1, 1 << 28));
  command.add_option("--facts", options.facts, "How many to plant in each text")
      ->check(CLI::Range(1, verify::most_facts))
      ->capture_default_str();
  command.add_option("--min-recall", options.min_recall, "The share of them that each length needs")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  command.add_option("--tolerance", options.tolerance, "For a logprob")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  command.add_option("--start", options.start,
                     "Text before each prompt, such as a first token that the tokenizer does not add");
  command.add_option("--seed", options.seed, "Decides the facts")->capture_default_str();
  command.add_flag("--json", options.json, "Print JSON");
}

void add_selftest_command(CLI::App& app, Arguments& arguments) {
  selftest::Options& options = arguments.selftest;
  auto& command = add_command(app, arguments, "selftest", "Prove and measure baton on this machine",
                              [&] { return selftest::run(options); });
  const CLI::IsMember is_step(selftest::step_names());
  command.add_option("--device", options.device, "By default, cuda if the machine has NVIDIA's driver")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  command.add_option("--steps", options.steps, "Only these, with commas between them")
      ->delimiter(',')
      ->check(is_step);
  command.add_option("--deadline", options.deadline, "For all the steps together")->capture_default_str();
  command.add_option("--output", options.output, "The folder for the results and each step's log")
      ->capture_default_str();
  command.add_option("--shape", options.shape, "A folder with the config.json of the dense model to time")
      ->check(CLI::ExistingDirectory);
  command.add_option("--sparse-shape", options.sparse_shape, "The same for DeepSeek-V4")
      ->check(CLI::ExistingDirectory);
  command.add_option("--one-step", options.one_step)->check(is_step)->group("");
}

void add_sim_command(CLI::App& app, Arguments& arguments) {
  auto& command =
      add_command(app, arguments, "sim", "Check baton's promises in a simulated cluster with faults",
                  [&] { return sim::run(arguments.sim); });
  command.add_option("--seed", arguments.sim.seed, "The first seed")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  command.add_option("--seeds", arguments.sim.seeds, "How many to run")
      ->check(CLI::Range(1, 1'000'000'000))
      ->capture_default_str();
  command.add_flag("--two-coordinators", arguments.sim.two_coordinators,
                   "Have two coordinators alive at once in every seed");
  command.add_flag("--tenants", arguments.sim.tenants, "Have tenants in every seed, and more floods");
  command.add_flag("--trace", arguments.sim.trace, "Print every message and fault");
}

void add_replay_command(CLI::App& app, Arguments& arguments) {
  ReplayOptions& options = arguments.replay;
  auto& command =
      add_command(app, arguments, "replay", "Run the real cores on a trace, and check every output",
                  [&] { return replay(options); });
  command.add_option("TRACE_DIR", options.folder, "The folder traces/ of a state_dir")->required();
  auto* until = command.add_option("--until", options.until,
                                   "Stop at this time of the log, or this many seconds into the last run");
  auto* why = command.add_flag("--why", options.why, "Show `why` as of then");
  auto* inspect =
      command.add_option("--inspect", options.inspect, "Show this actor's state as of then")->excludes(why);
  auto* request = command.add_option("--request", options.request, "Show this request's timeline")
                      ->excludes(until, why, inspect);
  auto* perfetto =
      command.add_option("--perfetto", options.perfetto, "Write the last run to this file, for Perfetto")
          ->excludes(until, why, inspect, request);
  command.add_option("--with", options.other_config, "Predict the last run's outcome under this config")
      ->excludes(until, why, inspect, request, perfetto);
  command.add_flag("--json", options.json, "Print JSON");
}

int run(int count, char** words) {
  CLI::App app("Serves language models with prefill and decode on separate tensor-parallel groups.", "baton");
  app.set_version_flag("--version", "baton " BATON_VERSION);
  app.require_subcommand(0, 1);
  Arguments arguments;
  add_cluster_commands(app, arguments);
  add_import_command(app, arguments);
  add_client_commands(app, arguments);
  add_verify_command(app, arguments);
  add_selftest_command(app, arguments);
  add_replay_command(app, arguments);
  add_sim_command(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  if (arguments.command) return arguments.command();
  fmt::print(stderr, "{}", app.help());
  return 2;
}

}  // namespace
}  // namespace baton::cli

int main(int count, char** words) {
  try {
    baton::actors::end_process(baton::cli::run(count, words));
  } catch (const std::exception& error) {
    fmt::print(stderr, "baton: {}\n", error.what());
    baton::actors::end_process(1);
  }
}

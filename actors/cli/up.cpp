// `baton up`: checks all that it can before the first process starts, then runs the node.
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cstdlib>
#include <random>

#include "actors/cli/commands.hpp"
#include "actors/cli/config_source.hpp"
#include "actors/cli/serve/api_access.hpp"
#include "actors/cli/serve/cluster_port.hpp"
#include "actors/cli/serve/config_edge.hpp"
#include "actors/cli/serve/launch.hpp"
#include "actors/cli/serve/listener.hpp"
#include "actors/cli/serve/logging.hpp"
#include "actors/cli/serve/process_settings.hpp"
#include "actors/cli/serve/state_folder.hpp"
#include "actors/cli/serve/systemd.hpp"
#include "actors/cli/serve/watching.hpp"
#include "actors/front/gateway/otel/environment.hpp"
#include "actors/hicache/host_pool.hpp"
#include "actors/hicache/page_hasher.hpp"
#include "actors/hicache/page_store.hpp"
#include "actors/node/plan/node_info.hpp"
#include "actors/node/plan/plan.hpp"
#include "actors/node/plan/plan_text.hpp"
#include "actors/node/plan/speculation_plan.hpp"
#include "actors/node/plan/tier_plan.hpp"
#include "actors/node/supervisor/process_edge.hpp"
#include "actors/node/supervisor/weight_scrubber.hpp"
#include "actors/observe/monitor/admin_server.hpp"
#include "actors/observe/trace/layout.hpp"
#include "config/nodes.hpp"
#include "model/spec/small_files.hpp"
#include "model/weights/checkpoint_fit.hpp"
#include "model/weights/weights.hpp"

namespace baton::cli {
namespace {

Replanner add_plan(const config::Config& config, const model::Spec& spec,
                   const std::optional<model::Spec>& draft, const Host& host, msg::Launch& launch) {
  const Plan plan = make_plan(config, spec, draft, host);
  launch.set_context_length(plan.context_length);
  launch.set_vocab_size(spec.vocab_size);
  add_groups(plan, host, launch);
  *launch.mutable_tiers() = plan.tiers;
  *launch.mutable_layout() = trace::to_message(layout_for(config, spec));
  return {config, spec, draft, host, plan};
}

// After this, no process of the node reads any of these files from the disk.
int hold_small_files(const config::Config& config, const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const char* name : model::model_file_names) files.push_back(folder / name);
  if (config.runs_gateway(config.node) && !config.model.chat_template.empty())
    files.emplace_back(config.model.chat_template);
  const int copies = model::copy_small_files(files);
  model::use_copies_of_small_files(copies);
  model::read_small_file(folder / "tokenizer.json");  // A rank would miss it only at its first grammar.
  return copies;
}

struct HeldModel {
  int small_files = -1;
  int weights = -1;
  int draft_weights = -1;
  std::vector<std::string> warnings;
  Replanner replanner;
};

// A node without groups keeps no weights. It still reads them, to check that its workers have the same
// weights.
HeldModel load_model(const config::Config& config, const Host& host, msg::Launch& launch) {
  const bool is_dummy = config.model.load_format == "dummy";
  const auto folder = find_model(config, is_dummy ? model::HubFiles::metadata : model::HubFiles::all);
  launch.set_model_folder(folder);
  const std::optional<model::Spec> draft = draft_spec_for(config, host);
  if (draft) check_draft_tokenizer(config, folder);
  const int draft_weights = draft ? pack_draft_model(config, *draft) : -1;
  const int small_files = hold_small_files(config, folder);
  std::vector<std::string> warnings;
  model::Spec spec = spec_for(config, folder, &warnings);
  if (!is_dummy) spec = model::fit_to_checkpoint(spec, model::Checkpoint(folder), &warnings);
  require_wanted_head(config, spec, warnings);
  HeldModel held{.small_files = small_files,
                 .draft_weights = draft_weights,
                 .warnings = warnings,
                 .replanner = add_plan(config, spec, draft, host, launch)};
  if (!config.model.context_length && spec.context_limit != model::ContextLimit::positions)
    held.warnings.push_back(describe_context_limit(spec));
  *launch.mutable_card() = make_node_info(config, folder, spec, launch.context_length());
  if (!config.groups.empty())
    held.weights = is_dummy ? model::pack_dummy_weights(spec) : model::pack_weights(folder, spec);
  return held;
}

void keep_kv_on_this_host(msg::Launch& launch) {
  std::random_device entropy;
  launch.set_kv_host("127.0.0.1");
  launch.set_kv_password(std::uniform_int_distribution<std::uint64_t>()(entropy));
}

// A gateway that is alone keeps its secret in state_dir, so that a stream can be resumed after a restart.
std::string stream_secret(const config::Config& config, const std::string& shared_secret) {
  return actors::sha256("streams" + (shared_secret.empty()
                                         ? actors::storage_secret(config.cluster.state_dir / "streams")
                                         : shared_secret));
}

// What a node listens on. A worker has no port for clients, and a node that is alone has no port for other
// nodes.
struct Ports {
  Ports(const config::Config& config, const std::filesystem::path& certificate_file, msg::Launch& launch)
      : clients(config.runs_gateway(config.node) ? std::optional(Listener::for_clients(config))
                                                 : std::nullopt),
        admin(Listener::for_admin(config)) {
    if (config.nodes.empty()) keep_kv_on_this_host(launch);
    if (!config.nodes.empty()) door.emplace(config, certificate_file, launch);
  }

  std::optional<Listener> clients;
  Listener admin;
  std::optional<ClusterPort> door;
};

[[noreturn]] void run_node(const config::Config& config, const msg::Process& self, Ports& ports,
                           ApiAccess& access, const Replanner& replanner,
                           std::optional<actors::WeightScrubber>& scrubber,
                           const actors::ProcessEdge::Inheritance& inheritance) {
  using namespace actors;
  ProcessEdge::block_signals();
  Runtime runtime(self, socket_folder(config.cluster.state_dir));
  start_recording(runtime, config, inheritance.launch, self);
  runtime.listen();
  ProcessEdge processes(runtime, self, inheritance);
  runtime.attach(process_edge(self), processes);
  ConfigEdge files(runtime.outbox(config_edge(self).address), config, inheritance.launch, replanner, access,
                   processes);
  runtime.attach(config_edge(self), files);
  if (ports.door) ports.door->open(runtime, self);

  spawn_first_actors(runtime, config, inheritance.launch, self);
  files.start();
  if (scrubber) scrubber->start(runtime.outbox(Ref<Accepts<>>(self, "node/scrubber").address));
  monitor::Surveyor& surveyor = start_surveyor(runtime, self, "surveyor", monitor::surveys_for(config, self));
  monitor::Pages& pages = start_pages(surveyor, config, inheritance.launch);
  if (!config.is_worker()) pages.keep_history();
  const monitor::AdminServer admin(ports.admin.descriptor(), pages);
  report_to_systemd(start_surveyor(runtime, self, "systemd",
                                   Ref<monitor::Surveyor::Source>(actors::console(self).address)));

  const std::string error = processes.run();
  runtime.clean_up_after(self);
  if (error.empty()) spdlog::info("stopped");
  flush_log();
  if (!error.empty()) fmt::print(stderr, "baton: {}\n", error);
  end_process(error.empty() ? 0 : 1);
}

[[noreturn]] void start_node(const ConfigSource& source, const UpOptions& options) {
  ignore_stray_signals();
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);  // A group lives on one host.
  setenv("NCCL_RAS_ENABLE", "0", 0);      // Its port would take commands from any user of the host.
  msg::Launch launch;
  launch.set_node_pid(getpid());
  launch.set_config_file(source.file());
  launch.set_config_text(source.text());
  const config::Config whole = config::parse_config(launch.config_text(), source.file());
  const config::Config config =
      config::for_node(whole, options.node.empty() ? config::node_of_this_host(whole) : options.node);

  if (!config.cluster.core_files) forbid_core_files();
  ApiAccess access(config);
  // The gateway reads these variables again. A mistake in them would have it restart for ever.
  if (!config.server.otlp_endpoint.empty()) otel::read_environment();
  Ports ports(config, options.certificate_file, launch);
  const Host host = this_host(config);
  // A plan that cannot work is refused before any weights are downloaded.
  make_plan(config, spec_for(config, find_model(config, model::HubFiles::metadata)),
            draft_spec_for(config, host), host);
  const msg::Process self = claim_state_folder(config);
  source.save(launch.config_text());
  const auto [small_files, weights, draft_weights, warnings, replanner] = load_model(config, host, launch);

  start_logging(actors::node_name, config.cluster.log_format);
  if (source.is_model()) spdlog::info("the config is in {}", source.file().string());
  if (!host.why_no_gpu.empty() && has_nvidia_hardware()) {
    spdlog::warn("this host has an NVIDIA GPU, but baton runs on its CPUs: {}", host.why_no_gpu);
  }
  for (const std::string& warning : warnings) spdlog::warn("{}", warning);
  std::optional<actors::WeightScrubber> scrubber;
  if (weights >= 0 && config.model.load_format != "dummy") scrubber.emplace(weights);
  const std::string shared_secret = ports.door ? ports.door->shared_secret() : "";
  add_cache_secret(config, weights, shared_secret, launch);
  if (ports.clients) launch.set_stream_secret(stream_secret(config, shared_secret));
  ports.admin.listen();
  const std::string admin_line = "the status page and the metrics are at " + ports.admin.url();
  if (!config.other_groups.empty() && ports.clients)
    spdlog::info("until it serves, {}/ says why not", ports.admin.url());
  if (ports.clients) {
    launch.set_banner(
        fmt::format("serving {} at {}\n{}", config.model.name, ports.clients->url(), admin_line));
    access.keys.warn_if_open(ports.clients->host());
    ports.clients->listen();
  } else {
    spdlog::info(admin_line);
  }
  run_node(config, self, ports, access, replanner, scrubber,
           {.launch = launch,
            .http_socket = ports.clients ? ports.clients->descriptor() : -1,
            .api_keys = access.keys.descriptor(),
            .origins = access.origins.descriptor(),
            .tls_pair = access.certificate.descriptor(),
            .weights = weights,
            .host_pool = actors::make_host_pool(launch.tiers()),
            .model_files = small_files,
            .draft_weights = draft_weights});
}

}  // namespace

int up(const UpOptions& options) {
  const ConfigSource source(options.config_or_model, options.flags);
  return source.run([&]() -> int { start_node(source, options); });
}

}  // namespace baton::cli

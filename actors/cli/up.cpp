// `baton up`: checks all that it can before the first process starts, then runs the node.
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "actors/cli/commands.hpp"
#include "actors/cli/http_socket.hpp"
#include "actors/cli/logging.hpp"
#include "actors/cli/plan.hpp"
#include "actors/cli/state_folder.hpp"
#include "actors/cli/systemd.hpp"
#include "actors/cli/tier_plan.hpp"
#include "actors/cli/watching.hpp"
#include "actors/hicache/host_pool.hpp"
#include "actors/monitor/admin_server.hpp"
#include "actors/supervisor/children.hpp"
#include "actors/supervisor/process_edge.hpp"
#include "actors/trace/layout.hpp"
#include "model/weights.hpp"

namespace baton::cli {
namespace {

Plan add_plan(const config::Config& config, const Host& host, msg::Launch& launch) {
  const model::Spec spec = spec_for(config, find_model(config, model::HubFiles::metadata));
  Plan plan = make_plan(config, spec, host);
  launch.set_context_length(plan.context_length);
  launch.set_vocab_size(spec.vocab_size);
  for (const GroupPlan& group : plan.groups) {
    *launch.add_groups() = group.shape;
    msg::GroupProcessors& processors = *launch.add_processors();
    processors.set_threads(group.threads);
    processors.mutable_gpus()->Assign(group.gpus.begin(), group.gpus.end());
  }
  *launch.mutable_tiers() = plan.tiers;
  *launch.mutable_layout() = trace::to_message(layout_for(config, spec));
  return plan;
}

int load_weights(const config::Config& config, msg::Launch& launch) {
  const bool is_dummy = config.model.load_format == "dummy";
  const auto folder = find_model(config, is_dummy ? model::HubFiles::metadata : model::HubFiles::all);
  launch.set_model_folder(folder);
  const model::Spec spec = spec_for(config, folder);
  return is_dummy ? model::pack_dummy_weights(spec) : model::pack_weights(folder, spec);
}

[[noreturn]] void run_node(const config::Config& config, const msg::Process& self,
                           const HttpSocket& admin_socket,
                           const actors::ProcessEdge::Inheritance& inheritance) {
  using namespace actors;
  ProcessEdge::block_signals();
  Runtime runtime(self, socket_folder(config.cluster.state_dir));
  start_recording(runtime, config, inheritance.launch, self);
  runtime.listen();
  ProcessEdge processes(runtime, self, inheritance);
  runtime.attach(process_edge(self), processes);

  const std::vector groups(inheritance.launch.groups().begin(), inheritance.launch.groups().end());
  for (auto& [path, actor] : node_actors(config, groups, getpid())) runtime.spawn(path, std::move(actor));
  monitor::Surveyor& surveyor = start_surveyor(runtime, self);
  const monitor::AdminServer admin(admin_socket.descriptor(), start_pages(surveyor, config));
  report_to_systemd(surveyor);

  const std::string error = processes.run();
  runtime.clean_up_after(self);
  if (error.empty()) spdlog::info("stopped");
  flush_log();
  if (!error.empty()) fmt::print(stderr, "baton: {}\n", error);
  end_process(error.empty() ? 0 : 1);
}

}  // namespace

int up(const std::filesystem::path& config_file) {
  std::signal(SIGPIPE, SIG_IGN);          // The children inherit this, so a closed log pipe kills nobody.
  std::signal(SIGXFSZ, SIG_IGN);          // A limit on the size of files is a full disk like any other.
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);  // A group lives on one host.
  msg::Launch launch;
  launch.set_node_pid(getpid());
  launch.set_config_file(config_file);
  launch.set_config_text(config::read_config_text(config_file));
  const config::Config config = config::parse_config(launch.config_text(), config_file);

  const HttpSocket socket(config, "", config.server.host, config.server.port);
  const HttpSocket admin_socket(config, "admin_", config.server.admin_host, config.server.admin_port);
  const Host host = this_host(config);
  const Plan plan = add_plan(config, host, launch);
  const msg::Process self = claim_state_folder(config.cluster.state_dir);
  const int weights = load_weights(config, launch);

  start_logging(actors::node_name, config.cluster.log_format);
  if (!host.why_no_gpu.empty() && std::filesystem::exists("/dev/nvidiactl")) {
    spdlog::warn("this host has an NVIDIA driver, but no GPU is used: {}", host.why_no_gpu);
  }
  launch.set_page_secret(page_secret(config, plan, host, launch.model_folder(), weights));

  socket.listen();
  admin_socket.listen();
  launch.set_banner(fmt::format("serving {} at {}\nthe status page and the metrics are at {}",
                                config.model.name, socket.url(), admin_socket.url()));
  run_node(config, self, admin_socket,
           {.launch = launch,
            .http_socket = socket.descriptor(),
            .weights = weights,
            .host_pool = actors::make_host_pool(plan.tiers)});
}

}  // namespace baton::cli

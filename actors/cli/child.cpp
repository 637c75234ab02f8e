// The processes that `baton up` starts: a gateway, the coordinator, the HiCache manager, and one for each
// rank. They run until they are killed.
#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "actors/cli/allocator.hpp"
#include "actors/cli/commands.hpp"
#include "actors/cli/serve/launch.hpp"
#include "actors/cli/serve/logging.hpp"
#include "actors/cli/serve/span_export.hpp"
#include "actors/cli/serve/state_folder.hpp"
#include "actors/cli/serve/watching.hpp"
#include "actors/front/gateway/api/server.hpp"
#include "actors/front/gateway/http_edge.hpp"
#include "actors/hicache/disk_edge.hpp"
#include "actors/node/plan/speculation_plan.hpp"
#include "actors/node/supervisor/process_edge.hpp"
#include "actors/observe/actor_registry.hpp"
#include "actors/rank/executor/device_edge.hpp"
#include "config/nodes.hpp"
#include "model/spec/small_files.hpp"

namespace baton::cli {
namespace {

using namespace actors;

[[noreturn]] void wait_to_be_killed() {
  for (;;) pause();
}

void report_start(Outbox& outbox, const msg::Member& member, bool warms_up = false) {
  msg::Started started;
  started.set_warms_up(warms_up);
  *started.mutable_member() = member;
  outbox.send(supervisor_of(outbox.process()), std::move(started));
}

http::TokenLimits limits_at(const msg::Gate& gate, int context_length) {
  if (gate.max_total_tokens() == 0) return {.prompt = context_length - 1, .total = context_length};
  const int total = std::min(context_length, gate.max_total_tokens());
  return {.prompt = std::min(total - 1, gate.max_prompt_tokens()),
          .total = total,
          .usual_total = gate.usual_total_tokens()};
}

http::ServedModel served_model(const config::Config& config, const msg::Launch& launch, HttpEdge& edge) {
  return {.name = config.model.name,
          .folder = launch.model_folder(),
          .vocab_size = launch.vocab_size(),
          .limits = [&] { return limits_at(edge.wait_for_gate(), launch.context_length()); },
          .context_length = launch.context_length(),
          .path = config.model.path,
          .chat_template = config.model.chat_template,
          .tool_call_parser = config.model.tool_call_parser,
          .reasoning_parser = config.model.reasoning_parser,
          .has_own_sampling = config.model.sampling_defaults == "model",
          .sglang_compatible = config.server.sglang_compatible,
          .chat_template_kwargs = config.model.chat_template_kwargs,
          .preferred_sampling_params = config.model.preferred_sampling_params};
}

http::Settings http_settings(const config::Server& server, const msg::Launch& launch) {
  http::Limits limits;
  limits.body_bytes = server.max_body_size;
  // By default the largest body can be read.
  limits.memory_bytes =
      server.max_request_memory.value_or(std::max(limits.memory_bytes, 20 * limits.body_bytes));
  limits.store_bytes = server.response_store_size;
  limits.connections = server.max_connections;
  limits.header_time = server.header_timeout;
  limits.body_time = server.body_timeout;
  http::PortSettings port{.origins = std::make_shared<http::SharedText>(origins_descriptor)};
  if (!server.tls_certificate.empty())
    port.tls_pair = std::make_shared<http::SharedText>(tls_pair_descriptor);
  return {.limits = limits,
          .port = port,
          .keys = std::make_shared<http::KeyRing>(api_keys_descriptor),
          .keep_alive_interval = server.keep_alive_interval,
          .incremental_generate = server.incremental_streaming_output,
          .stream_secret = launch.stream_secret()};
}

[[noreturn]] void run_gateway(Runtime& runtime, Outbox& outbox, const config::Config& config,
                              const msg::Launch& launch) {
  const msg::Process& self = launch.process();
  return_freed_memory_while_idle();
  runtime.listen();
  // Never freed, since the runtime's threads go on using the edge if anything below throws.
  auto& edge = *new HttpEdge(
      runtime.outbox(http_edge(self).address),
      {launch.page_secret(), launch.layout().page_tokens(), launch.layout().depends_on_next_token()},
      config.recovery.recheck_share, random_secret());
  runtime.attach(http_edge(self), edge);

  spawn_first_actors(runtime, config, launch, self);

  const http::ServedModel served = served_model(config, launch, edge);
  const monitor::Deployment deployment{BATON_VERSION,
                                       config,
                                       {launch.groups().begin(), launch.groups().end()},
                                       served,
                                       launch.layout().page_tokens()};
  monitor::Surveyor& surveyor = start_surveyor(runtime, self, "surveyor", monitor::surveys_for(config, self));
  const std::shared_ptr<otel::Exporter> exporter = start_exporter(config);
  http::Server server(inherited_descriptor, served, edge, http_settings(config.server, launch),
                      with_span_metrics(start_pages(surveyor, config, launch).reports(deployment), exporter),
                      exporter);
  report_start(outbox, msg::about<msg::Member>(self));
  edge.wait_until_drained();
  server.finish(std::chrono::seconds(2));
  if (exporter) exporter->flush();
  flush_log();
  outbox.send(node(self), msg::Drained());
  wait_to_be_killed();
}

[[noreturn]] void run_coordinator(Runtime& runtime, Outbox& outbox, const config::Config& config,
                                  const msg::Launch& launch) {
  return_freed_memory_while_idle();
  runtime.listen();
  spawn_first_actors(runtime, config, launch, launch.process());
  report_start(outbox, msg::about<msg::Member>(launch.process()));
  wait_to_be_killed();
}

[[noreturn]] void run_hicache(Runtime& runtime, Outbox& outbox, const config::Config& config,
                              const msg::Launch& launch) {
  const msg::Process& self = launch.process();
  runtime.listen();
  DiskEdge disk(
      runtime.outbox(disk_edge(self).address), HostPool(host_pool_descriptor, launch.tiers()),
      PageStore(config.hicache.storage_dir, launch.tiers().storage_folder(), config.hicache.storage_size));
  runtime.attach(disk_edge(self), disk);
  spawn_first_actors(runtime, config, launch, self);
  report_start(outbox, msg::about<msg::Member>(self));
  wait_to_be_killed();
}

kernels::DummyCost dummy_cost_of(const config::Group& group) {
  kernels::DummyCost cost{.step = group.dummy_step_time};
  if (group.dummy_token_rate > 0) cost.token = std::chrono::duration<double>(1.0 / group.dummy_token_rate);
  if (group.dummy_doubling_position > 0) cost.position = cost.token / group.dummy_doubling_position;
  return cost;
}

[[noreturn]] void run_rank(Runtime& runtime, Outbox& outbox, const config::Config& config,
                           const msg::Launch& launch) {
  const msg::Process& self = launch.process();
  const auto group = std::ranges::find(launch.groups(), group_of(self), &msg::GroupShape::name);
  const auto index = static_cast<int>(group - launch.groups().begin());
  const msg::GroupProcessors& processors = launch.processors(index);
  const model::Shard shard{.rank = rank_of(self), .tp = group->tp()};

  runtime.listen();
  const model::Weights weights(inherited_descriptor);
  std::optional<model::Weights> draft_weights;
  if (runs_draft_model(config, *group)) draft_weights.emplace(draft_weights_descriptor);
  const model::CacheLayout layout = layout_for(config, weights.spec());
  const DeviceSettings settings{
      .layout = layout,
      .shard = shard,
      .limits = runner_limits(*group, launch.context_length(), processors.gpus_size() > 0,
                              config.groups[index].max_graph_batch),
      .pages = group->pages(),
      .processors = {.threads = processors.threads(),
                     .cpu_precision = kernels::precision_for(layout.streams.front().dtype),
                     .gpus = {processors.gpus().begin(), processors.gpus().end()},
                     .gpu_kernels = gpu_kernels_of(config.groups[index]),
                     .is_dummy = config.groups[index].device == "dummy",
                     .dummy_cost = dummy_cost_of(config.groups[index])},
      .network = {.socket_folder = socket_folder(config.cluster.state_dir),
                  .uses_ucx = config.cluster.kv_transport == "ucx",
                  .ucx = {.host = launch.kv_host(), .password = launch.kv_password()}},
      .model_folder = launch.model_folder(),
      .draft_weights = draft_weights ? &*draft_weights : nullptr,
      .max_sequences = group->max_sequences()};
  const HostPool host_pool(host_pool_descriptor, launch.tiers());
  DeviceEdge device(runtime.outbox(device_edge(self).address), weights, host_pool, settings);
  runtime.attach(device_edge(self), device);
  spawn_first_actors(runtime, config, launch, self);
  report_start(outbox, device.member(), device.warms_up());
  wait_to_be_killed();
}

}  // namespace

int child() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "baton");
  msg::Launch launch;
  // The second test also catches a node that died before the first line above.
  if (isatty(STDIN_FILENO) || !launch.ParseFromFileDescriptor(STDIN_FILENO) ||
      getppid() != launch.node_pid()) {
    throw std::runtime_error("only `baton up` starts this command");
  }
  model::use_copies_of_small_files(model_files_descriptor);
  const msg::Process& self = launch.process();
  const config::Config config = config::for_node(
      config::parse_config(launch.config_text(), launch.config_file()), launch.card().name());
  start_logging(self.name(), config.cluster.log_format);
  Runtime runtime(self, socket_folder(config.cluster.state_dir));
  start_recording(runtime, config, launch, self);
  const auto outbox = runtime.outbox(Ref<Accepts<>>(self, self.name()).address);
  try {
    if (self.name() == front_name) run_gateway(runtime, *outbox, config, launch);
    if (self.name() == coordinator_name) run_coordinator(runtime, *outbox, config, launch);
    if (self.name() == hicache_name) run_hicache(runtime, *outbox, config, launch);
    run_rank(runtime, *outbox, config, launch);
  } catch (const std::exception& error) {
    report_failure(*outbox, self, fmt::format("{} could not start: {}", self.name(), error.what()));
    wait_to_be_killed();
  }
}

}  // namespace baton::cli

// `baton up`: checks all that it can before the first process starts, then runs the node.
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

#include "actors/cli/commands.hpp"
#include "actors/cli/http_socket.hpp"
#include "actors/cli/plan.hpp"
#include "actors/cli/state_folder.hpp"
#include "actors/supervisor/children.hpp"
#include "actors/supervisor/process_edge.hpp"
#include "model/weights.hpp"

namespace baton::cli {
namespace {

void add_plan(const config::Config& config, msg::Launch& launch) {
  const model::Spec spec = model::read_spec(find_model(config, model::HubFiles::metadata));
  const Plan plan = make_plan(config, spec, this_host());
  launch.set_context_length(plan.context_length);
  launch.set_vocab_size(spec.vocab_size);
  for (const GroupPlan& group : plan.groups) {
    *launch.add_groups() = group.shape;
    launch.add_threads(group.threads);
  }
}

[[noreturn]] void run_node(const config::Config& config, const msg::Process& self,
                           const actors::ProcessEdge::Inheritance& inheritance) {
  using namespace actors;
  ProcessEdge::block_signals();
  Runtime runtime(self, socket_folder(config.cluster.state_dir));
  runtime.listen();
  ProcessEdge processes(runtime, self, inheritance);
  runtime.attach(process_edge(self), processes);

  const std::vector groups(inheritance.launch.groups().begin(), inheritance.launch.groups().end());
  for (auto& [path, actor] : node_actors(config, groups, getpid())) runtime.spawn(path, std::move(actor));

  const std::string error = processes.run();
  runtime.clean_up_after(self);
  if (error.empty()) {
    spdlog::info("stopped");
  } else {
    fmt::print(stderr, "baton: {}\n", error);
  }
  end_process(error.empty() ? 0 : 1);
}

}  // namespace

int up(const std::filesystem::path& config_file) {
  std::signal(SIGPIPE, SIG_IGN);  // The children inherit this, so a closed log pipe kills nobody.
  start_logging(actors::node_name);
  msg::Launch launch;
  launch.set_node_pid(getpid());
  launch.set_config_file(config_file);
  launch.set_config_text(config::read_config_text(config_file));
  const config::Config config = config::parse_config(launch.config_text(), config_file);

  const HttpSocket socket(config);
  add_plan(config, launch);
  const msg::Process self = claim_state_folder(config.cluster.state_dir);
  launch.set_model_folder(find_model(config, model::HubFiles::all));
  const int weights = model::pack_weights(launch.model_folder());

  socket.listen();
  launch.set_url(socket.url());
  run_node(config, self, {.launch = launch, .http_socket = socket.descriptor(), .weights = weights});
}

}  // namespace baton::cli

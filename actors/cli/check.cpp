// `baton check`: all that `baton up` verifies before it reads the weights.
#include <fmt/format.h>

#include "actors/cli/commands.hpp"
#include "actors/cli/config_source.hpp"
#include "actors/cli/serve/api_certificate.hpp"
#include "actors/node/plan/plan.hpp"
#include "actors/node/plan/plan_errors.hpp"
#include "actors/node/plan/plan_text.hpp"
#include "actors/node/plan/speculation_plan.hpp"
#include "config/nodes.hpp"
#include "config/value.hpp"

namespace baton::cli {

namespace {

std::optional<StatedGpus> stated_gpus(const CheckOptions& options) {
  if (options.gpu_memory.empty()) return std::nullopt;
  return StatedGpus{
      .count = options.gpu_count.value_or(1),
      .bytes = static_cast<std::uint64_t>(config::Value("--gpu-memory", options.gpu_memory).size())};
}

Host host_for(const config::Config& config, const CheckOptions& options) {
  const std::optional<StatedGpus> gpus = stated_gpus(options);
  return gpus ? stated_host(config, gpus->bytes) : this_host(config);
}

std::string plan_of(const config::Config& config, const model::Spec& spec, const CheckOptions& options) {
  const Host host = host_for(config, options);
  const std::string plan = describe(make_plan(config, spec, draft_spec_for(config, host), host), host);
  return config.nodes.empty()
             ? plan
             : fmt::format("node {}, at {}\n{}", config.node.name, config.node.address(), plan);
}

std::string plans_of(const config::Config& config, const CheckOptions& options) {
  const std::optional<TlsFiles> tls = options.node.empty()
                                          ? read_tls_files(config)
                                          : ApiCertificate::read(config::for_node(config, options.node));
  const std::filesystem::path folder =
      options.model_folder.empty() ? find_model(config, model::HubFiles::metadata) : options.model_folder;
  const model::Spec spec = spec_for(config, folder);
  if (options.model_folder.empty())
    check_draft_tokenizer(config, folder);  // A stated folder may be only a shape.
  std::vector<std::string> plans;
  if (!options.node.empty() || config.nodes.empty()) {
    plans.push_back(plan_of(config::for_node(config, options.node), spec, options));
  } else {
    PlanErrors errors;
    for (const config::Node& node : config.nodes)
      errors.attempt([&] { plans.push_back(plan_of(config::for_node(config, node.name), spec, options)); });
    errors.throw_if_any();
  }
  if (!config.model.context_length && spec.context_limit != model::ContextLimit::positions)
    plans.push_back(fmt::format("note     {}\n", describe_context_limit(spec)));
  if (tls && !tls->warning().empty()) plans.push_back(fmt::format("warning  {}\n", tls->warning()));
  return fmt::to_string(fmt::join(plans, "\n"));
}

}  // namespace

int check(const CheckOptions& options) {
  ConfigSource source(options.config_or_model, options.flags);
  // A printed config is for another place, and perhaps for another host.
  if (options.print_config && !options.flags.contains("--state-dir")) source.omit_state_dir();
  if (source.is_model() && !options.model_folder.empty())
    throw std::runtime_error("--model is for a config file; name the folder as MODEL");
  if (!source.is_model() && (options.gpu_count || options.print_config)) {
    throw std::runtime_error(fmt::format("{} is for a MODEL, but {} is a config file",
                                         options.gpu_count ? "--gpu-count" : "--print-config",
                                         options.config_or_model));
  }
  return source.run([&] {
    const std::string text = source.text(stated_gpus(options));
    const std::string plans = plans_of(config::parse_config(text, source.file()), options);
    if (options.print_config) {
      fmt::print("{}", text);
    } else {
      fmt::print("{} is valid.\n\n{}", options.config_or_model, plans);
    }
    return 0;
  });
}

}  // namespace baton::cli

#include "actors/cli/serve/config_edge.hpp"

#include <fmt/core.h>
#include <sys/auxv.h>

#include <thread>

#include "actors/cli/serve/file_stamps.hpp"
#include "actors/cli/serve/key_files.hpp"
#include "actors/cli/serve/state_folder.hpp"
#include "actors/front/admission/limits.hpp"
#include "config/nodes.hpp"
#include "model/text/utf8.hpp"

namespace baton::cli {
namespace {

constexpr auto check_interval = std::chrono::milliseconds(200);

std::vector<std::filesystem::path> files_of(const config::Config& config) {
  std::vector<std::filesystem::path> files;
  if (config.runs_gateway(config.node)) {
    files = config::key_files_of(config);
    std::ranges::move(tls_files_of(config), std::back_inserter(files));
  }
  files.push_back(config.file);
  return files;
}

}  // namespace

ConfigEdge::ConfigEdge(std::unique_ptr<actors::Outbox> outbox, config::Config config, msg::Launch launch,
                       Replanner replanner, ApiAccess& access, actors::ProcessEdge& processes)
    : outbox_(std::move(outbox)),
      config_(std::move(config)),
      launch_(std::move(launch)),
      replanner_(std::move(replanner)),
      access_(access),
      processes_(processes),
      // NOLINTNEXTLINE(performance-no-int-to-ptr): getauxval() gives the path's address as a number.
      program_(std::filesystem::absolute(reinterpret_cast<const char*>(getauxval(AT_EXECFN)))),
      watched_(files_of(config_)) {
  save_running_config(config_, launch_.config_text());
}

void ConfigEdge::start() {
  std::thread([this] { work(); }).detach();
}

void ConfigEdge::work() {
  for (;;) {
    tasks_.wait_at_most(check_interval);
    tasks_.run_pending();
    if (access_.certificate.follow_files(config_)) stamps_.clear();
    check_files();
  }
}

ConfigEdge::Reading ConfigEdge::read() const {
  Reading reading{config::reload(launch_.config_text(), config::read_config_text(config_.file), config_.file,
                                 config_.node.name)};
  reading.config = config::for_node(reading.reloaded.config, config_.node.name);
  reading.keys = ApiKeys::read(reading.config);
  access_.keys.refuse_to_open(reading.keys, config_.file);
  std::ranges::move(access_.keys.describe_changes(reading.keys),
                    std::back_inserter(reading.reloaded.applied));
  reading.tls = ApiCertificate::read(reading.config);
  if (const auto change = access_.certificate.describe_change(reading.tls))
    reading.reloaded.applied.push_back(*change);
  return reading;
}

// The node hears of the files first, so whoever sees the answer sees no stale warning.
void ConfigEdge::reload() {
  msg::Reconfigure order;
  try {
    order = apply(read());
  } catch (const std::exception& error) {
    order.mutable_outcome()->set_error(model::valid_utf8(error.what()));
  }
  stamps_.clear();
  check_files();
  outbox_->send(actors::node(outbox_->process()), std::move(order));
}

// Nothing changes until the plan is made, and nothing can fail after that.
msg::Reconfigure ConfigEdge::apply(Reading reading) {
  const Plan plan = replanner_.replan(reading.config, generation_ + 1);
  msg::Reconfigure order;
  msg::ReloadOutcome& outcome = *order.mutable_outcome();
  outcome.mutable_applied()->Assign(reading.reloaded.applied.begin(), reading.reloaded.applied.end());
  outcome.mutable_needs_restart()->Assign(reading.reloaded.needs_restart.begin(),
                                          reading.reloaded.needs_restart.end());
  for (std::size_t index = 0; index < plan.groups.size(); ++index) {
    const msg::GroupShape& shape = plan.groups[index].shape;
    const auto before = std::ranges::find(config_.groups, shape.name(), &config::Group::name);
    if (before != config_.groups.end() &&
        config::changed_keys(*before, reading.config.groups[index]).empty() &&
        launch_.groups(static_cast<int>(before - config_.groups.begin())).generation() != shape.generation())
      outcome.add_applied(fmt::format("group {} is planned anew, to make room", shape.name()));
  }
  if (!outcome.applied().empty()) {
    config_ = std::move(reading.config);
    launch_.set_config_text(reading.reloaded.text);
    add_groups(plan, replanner_.host(), launch_);
    generation_ += 1;
    processes_.add_generation(launch_);
    access_.keys.replace(std::move(reading.keys));
    access_.certificate.replace(std::move(reading.tls));
    access_.origins.replace(http::Cors::text_of(config_.server.cors_origins));
    save_running_config(config_, launch_.config_text());
  }
  *order.mutable_limits() = actors::to_message(config_.admission);
  for (const config::Tenant& tenant : config_.tenants) *order.add_tenants() = actors::to_message(tenant);
  for (const config::Node& node : config_.nodes) order.add_nodes(node.name);
  *order.mutable_lineup() = replanner_.lineup_of(plan);
  return order;
}

// A file that is a pipe can be read only once.
void ConfigEdge::check_files() {
  std::error_code absent;
  msg::StaleFiles stale = stale_;
  const auto is_pipe = [&](const std::filesystem::path& file) {
    return std::filesystem::is_other(file, absent);
  };
  const std::string stamps = stamps_of(watched_);
  if (std::exchange(stamps_, stamps) != stamps && std::ranges::none_of(watched_, is_pipe)) {
    stale.Clear();
    try {
      watched_ = files_of(config_);
      for (const auto& file :
           files_of(config::for_node(config::load_config(config_.file), config_.node.name)))
        watched_.push_back(file);
      const config::Reloaded changes = read().reloaded;
      stale.mutable_to_reload()->Assign(changes.applied.begin(), changes.applied.end());
      stale.mutable_to_restart()->Assign(changes.needs_restart.begin(), changes.needs_restart.end());
    } catch (const std::exception& error) {
      stale.set_error(model::valid_utf8(error.what()));
    }
  }
  stale.set_program(std::filesystem::equivalent(program_, "/proc/self/exe", absent)
                        ? ""
                        : model::valid_utf8(program_.string()));
  if (stale.SerializeAsString() == stale_.SerializeAsString()) return;
  stale_ = stale;
  outbox_->send(actors::node(outbox_->process()), std::move(stale));
}

}  // namespace baton::cli

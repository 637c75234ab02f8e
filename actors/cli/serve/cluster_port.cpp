#include "actors/cli/serve/cluster_port.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include "actors/cli/serve/state_folder.hpp"
#include "actors/node/membership/certificates.hpp"
#include "actors/node/plan/plan_text.hpp"
#include "config/nodes.hpp"

namespace baton::cli {
namespace {

actors::TunnelSettings tunnel_settings(const config::Config& config, const std::filesystem::path& file) {
  if (std::error_code closed; !std::filesystem::exists(file, closed) && !closed) {
    throw std::runtime_error(
        fmt::format("node {} has no certificate: make them with `baton certs {}`, and copy "
                    "its own to {}",
                    config.node.name, config.file.string(), file.string()));
  }
  // This timeout is longer than the roster's for a silent node, so that one silence has only one cause in the
  // log.
  return {.certificate_file = file,
          .first_node_address = config.nodes.front().address(),
          .timeout = 2 * config.recovery.watchdog};
}

// Each link to another host takes two file descriptors.
void allow_many_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

ClusterPort::ClusterPort(const config::Config& config, const std::filesystem::path& certificate_file,
                         msg::Launch& launch)
    : config_(config),
      certificate_file_(certificate_file.empty() ? actors::certificate_file(config, config.node.name)
                                                 : certificate_file),
      tunnels_(tunnel_settings(config, certificate_file_)),
      listener_(Listener::for_nodes(config)) {
  // Debian's /etc/hosts gives a host's own name as 127.0.1.1.
  if (config::is_loopback(listener_.host()) && !config::is_loopback(config.node.host)) {
    refuse(
        config, "node." + config.node.name + ".host",
        fmt::format("{} is {} here, where other hosts cannot reach it; give the address, or mend /etc/hosts",
                    config.node.host, listener_.host()));
  }
  launch.set_kv_host(listener_.host());
  launch.set_kv_password(actors::kv_password_in(certificate_file_));
  if (config.has_spread_front()) shared_secret_ = actors::cluster_secret_in(certificate_file_);
  if (config.has_election()) election_.emplace(config, shared_secret_);
}

void ClusterPort::open(actors::Runtime& runtime, const msg::Process& self) {
  allow_many_files();
  archive_.emplace(runtime.outbox(actors::archive(self).address), trace_folder(config_.cluster.state_dir));
  runtime.attach(actors::archive(self), *archive_);
  if (election_) {
    runtime.attach(actors::election_edge(self), *election_);
    election_->open(runtime.outbox(actors::election_edge(self).address));
  }
  listener_.listen();
  tunnels_.start(self, socket_folder(config_.cluster.state_dir), listener_.descriptor());
}

}  // namespace baton::cli

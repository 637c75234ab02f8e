// The node's edge to its config file, its key files and its program's file. It reads them again when the node
// reloads, and meanwhile tells the node whether they are still the ones that run. The API's certificate needs
// no reload.
//
// It has a thread of its own, so a disk that hangs holds up nothing else.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/cli/serve/api_access.hpp"
#include "actors/node/plan/replanner.hpp"
#include "actors/node/supervisor/process_edge.hpp"
#include "config/reload.hpp"

namespace baton::cli {

// Lives as long as the process, like every edge.
class ConfigEdge {
 public:
  // `config` is as the node sees it, and `launch` is what it started with.
  ConfigEdge(std::unique_ptr<actors::Outbox> outbox, config::Config config, msg::Launch launch,
             Replanner replanner, ApiAccess& access, actors::ProcessEdge& processes);

  // Call this once the node's actor is there to hear.
  void start();

  void on(const msg::ReadConfig&) {
    tasks_.push([this] { reload(); });
  }

 private:
  // All that is on disk, checked as far as it can be without a plan.
  struct Reading {
    config::Reloaded reloaded;
    config::Config config;  // For this node.
    http::Keys keys;
    std::optional<TlsFiles> tls;
  };

  [[noreturn]] void work();
  Reading read() const;
  void reload();
  msg::Reconfigure apply(Reading reading);
  void check_files();

  std::unique_ptr<actors::Outbox> outbox_;
  config::Config config_;
  msg::Launch launch_;
  std::uint32_t generation_ = 0;
  Replanner replanner_;
  ApiAccess& access_;
  actors::ProcessEdge& processes_;
  std::filesystem::path program_;
  std::vector<std::filesystem::path> watched_;
  std::string stamps_;  // Of the watched files, when they were last read.
  msg::StaleFiles stale_;
  actors::TaskQueue tasks_;
};

}  // namespace baton::cli

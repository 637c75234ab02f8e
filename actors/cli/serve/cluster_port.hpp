// What a node of a multi-host cluster offers the other nodes: its port, its tunnels, the archive of its
// traces, and its part in the election.
#pragma once

#include <optional>

#include "actors/cli/serve/listener.hpp"
#include "actors/node/membership/election_edge.hpp"
#include "actors/observe/trace/archive.hpp"
#include "actors/runtime/runtime.hpp"
#include "actors/runtime/tunnels.hpp"
#include "messages/launch.pb.h"

namespace baton::cli {

// Lives as long as the process.
class ClusterPort {
 public:
  // Reads the certificate, binds the port, and notes in `launch` how ranks reach each other. An empty
  // path stands for this node's file in tls_dir.
  ClusterPort(const config::Config& config, const std::filesystem::path& certificate_file,
              msg::Launch& launch);

  void open(actors::Runtime& runtime, const msg::Process& self);
  // Empty unless the front is on several nodes.
  const std::string& shared_secret() const { return shared_secret_; }

 private:
  const config::Config& config_;
  std::filesystem::path certificate_file_;
  actors::Tunnels tunnels_;
  Listener listener_;
  std::optional<trace::Archive> archive_;
  std::string shared_secret_;
  std::optional<actors::ElectionEdge> election_;
};

}  // namespace baton::cli

// `baton certs`: makes the certificates that a config's nodes lack.
#include <fmt/core.h>

#include "actors/cli/commands.hpp"
#include "actors/nodes/certificates.hpp"

namespace baton::cli {

int certs(const std::filesystem::path& config_file) {
  const config::Config config = config::load_config(config_file);
  if (config.nodes.empty())
    throw std::runtime_error(config_file.string() + " has no [[node]], and one host needs no certificate");
  const std::vector<std::filesystem::path> made = actors::make_certificates(config);
  for (const std::filesystem::path& file : made) fmt::print("made {}\n", file.string());
  fmt::print("{}\n", made.empty()
                         ? "Every node has its certificate."
                         : "Each host needs its own .pem file in tls_dir. No host needs authority.key.");
  return 0;
}

}  // namespace baton::cli

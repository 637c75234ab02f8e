// `baton certs`: makes the certificates that a config's nodes lack, renews them, and revokes the earlier
// ones.
#include <fmt/core.h>

#include "actors/cli/commands.hpp"
#include "actors/node/membership/certificates.hpp"
#include "actors/runtime/certificate_file.hpp"

namespace baton::cli {

int certs(const CertsOptions& options) {
  const config::Config config = config::load_config(options.config_file);
  if (config.nodes.empty())
    throw std::runtime_error(options.config_file.string() +
                             " has no [[node]], and one host needs no certificate");
  const auto write = options.renew    ? actors::renew_certificates
                     : options.revoke ? actors::revoke_certificates
                                      : actors::make_certificates;
  const std::vector<std::filesystem::path> made = write(config, std::chrono::days(options.days));
  for (const std::filesystem::path& file : made) {
    const actors::WallTime expiry = actors::expiry_of(actors::CertificateFile::read(file).certificate.get());
    fmt::print("made {}, valid until {}\n", file.string(), actors::date_of(expiry));
  }
  fmt::print("{}\n", made.empty()
                         ? "Every node has its certificate."
                         : "Each host needs its own .pem file in tls_dir. No host needs authority.key.");
  if (options.renew) {
    fmt::print(
        "A running node takes its new file within a second. Once all have, run `baton certs {} --revoke`.\n",
        options.config_file.string());
  }
  return 0;
}

}  // namespace baton::cli

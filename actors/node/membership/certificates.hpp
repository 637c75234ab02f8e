// Makes and renews the certificates in tls_dir, with which nodes authenticate each other.
//
//   authority.key   The key and certificate that sign the others. No node needs it.
//   NAME.pem        One node's key, its certificate, and the authority's certificate.
//
// After a renewal, each file also holds the earlier authorities' certificates, and each earlier authority's
// signature of its successor. So nodes with the new files and nodes with the old files trust each other,
// until a revocation removes the earlier certificates.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace baton::actors {

std::filesystem::path certificate_file(const config::Config& config, const std::string& node);

// Each of these three returns the paths that it wrote, and throws std::runtime_error. A new authority is
// valid for `lifetime`, and a node's certificate expires with its authority.

// Makes the files that are missing.
std::vector<std::filesystem::path> make_certificates(const config::Config& config,
                                                     std::chrono::days lifetime);
// Makes a new authority, and a new key and certificate for each node.
std::vector<std::filesystem::path> renew_certificates(const config::Config& config,
                                                      std::chrono::days lifetime);
// Writes all files again, without the earlier authorities.
std::vector<std::filesystem::path> revoke_certificates(const config::Config& config,
                                                       std::chrono::days lifetime);

// The secret from which gateways derive their page keys and the ids of resumable streams. A renewal keeps it.
// Throws std::runtime_error if the file has none.
std::string cluster_secret_in(const std::filesystem::path& certificate_file);

// The password for `kv_transport = "ucx"`. It is the serial number of the authority's self-signed
// certificate: every node has that certificate, no handshake sends it, and a renewal keeps the number.
std::uint64_t kv_password_in(const std::filesystem::path& certificate_file);

}  // namespace baton::actors

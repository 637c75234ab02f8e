// The files in tls_dir, by which nodes know each other.
//
//   authority.key   The key and certificate that sign the others. No node needs it.
//   NAME.pem        One node's key, its certificate, and last the authority's certificate.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace baton::actors {

std::filesystem::path certificate_file(const config::Config& config, const std::string& node);

// Makes those that are missing, and returns their paths. Throws std::runtime_error.
std::vector<std::filesystem::path> make_certificates(const config::Config& config);

// It follows from the authority's certificate, which every node has and no handshake shows.
std::uint64_t kv_password_in(const std::filesystem::path& certificate_file);

}  // namespace baton::actors

// Reads and checks the files of server.tls_certificate and server.tls_key.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "actors/front/gateway/http/tls_context.hpp"
#include "config/config.hpp"

namespace baton::cli {

struct TlsFiles {
  // What the operator should know about the certificate's dates at this moment. Empty if all is well.
  std::string warning() const;
  // As in "/etc/api.pem, valid until 2030-01-31 12:00 UTC".
  std::string summary() const;

  std::filesystem::path certificate_file;
  http::TlsPair pair;
  std::chrono::sys_seconds valid_from;
  std::chrono::sys_seconds valid_until;
};

// Nothing if the config has no TLS. Throws config::ConfigError, whose message never shows a key.
std::optional<TlsFiles> read_tls_files(const config::Config& config);

// The two files, or none.
std::vector<std::filesystem::path> tls_files_of(const config::Config& config);

}  // namespace baton::cli

// The certificate and key that a node's gateway serves TLS with. Only a pair that has been checked reaches
// the gateway, so a gateway that restarts while the files are bad gets the last good pair.
#pragma once

#include <optional>
#include <string>

#include "actors/cli/serve/tls_files.hpp"
#include "actors/front/gateway/http/shared_text.hpp"

namespace baton::cli {

class ApiCertificate {
 public:
  // Throws config::ConfigError.
  explicit ApiCertificate(const config::Config& config);

  // Throws config::ConfigError. A worker has no API, and reads nothing.
  static std::optional<TlsFiles> read(const config::Config& config);

  // The descriptor through which the gateway reads the pair.
  int descriptor() const { return shared_.descriptor(); }

  // In words for the user. Nothing if this is the pair in force.
  std::optional<std::string> describe_change(const std::optional<TlsFiles>& files) const;
  void replace(std::optional<TlsFiles> files);

  // Call this several times a second. It takes a renewed pair from the files, and logs what the operator
  // should know. Returns whether the pair has changed.
  bool follow_files(const config::Config& config);

 private:
  bool take_renewal(const config::Config& config);

  std::optional<TlsFiles> files_;
  http::SharedText shared_;
  std::string seen_stamps_;  // Of the files, at the last call.
  std::string read_stamps_;  // The same, when they were last read.
  std::string logged_warning_;
};

}  // namespace baton::cli

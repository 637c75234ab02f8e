#include "actors/cli/serve/api_certificate.hpp"

#include <spdlog/spdlog.h>

#include <utility>

#include "actors/cli/serve/file_stamps.hpp"
#include "model/text/utf8.hpp"

namespace baton::cli {

ApiCertificate::ApiCertificate(const config::Config& config)
    : files_(read(config)), shared_(files_ ? files_->pair.joined() : "") {}

std::optional<TlsFiles> ApiCertificate::read(const config::Config& config) {
  return config.runs_gateway(config.node) ? read_tls_files(config) : std::nullopt;
}

std::optional<std::string> ApiCertificate::describe_change(const std::optional<TlsFiles>& files) const {
  if (!files || !files_ || files->pair == files_->pair) return std::nullopt;
  return model::valid_utf8("the API's certificate is now " + files->summary());
}

void ApiCertificate::replace(std::optional<TlsFiles> files) {
  if (files && describe_change(files)) shared_.replace(files->pair.joined());
  files_ = std::move(files);
}

// Files are read once they have stayed the same between two calls, so a renewal that writes one file after
// the other is seldom seen half done. If it is, the second write is another change, and is read too.
bool ApiCertificate::follow_files(const config::Config& config) {
  if (!files_) return false;
  const std::string warning = files_->warning();
  if (std::exchange(logged_warning_, warning) != warning && !warning.empty()) spdlog::warn("{}", warning);
  const std::string stamps = stamps_of(tls_files_of(config));
  const bool have_settled = std::exchange(seen_stamps_, stamps) == stamps;
  return have_settled && std::exchange(read_stamps_, stamps) != stamps && take_renewal(config);
}

bool ApiCertificate::take_renewal(const config::Config& config) {
  try {
    std::optional<TlsFiles> files = read(config);
    const std::optional<std::string> change = describe_change(files);
    if (!change) return false;
    replace(std::move(files));
    spdlog::info("{}", *change);
    return true;
  } catch (const config::ConfigError& error) {
    spdlog::warn("the API keeps its certificate: {}", error.what());
    return false;
  }
}

}  // namespace baton::cli

#include "actors/cli/serve/tls_files.hpp"

#include <fmt/chrono.h>

#include <cerrno>
#include <cstring>
#include <fstream>

namespace baton::cli {
namespace {

std::string minute_of(std::chrono::sys_seconds time) {
  return fmt::format("{:%F %R} UTC", fmt::gmtime(std::time_t{time.time_since_epoch().count()}));
}

struct PemFile {
  [[noreturn]] void refuse(std::string_view problem) const {
    throw config::ConfigError(fmt::format("{}: {}: {} {}", config.where(key), key, path.string(), problem));
  }

  std::string read() const {
    std::error_code absent;
    if (std::filesystem::is_other(path, absent)) refuse("is not a regular file, so it cannot be read again");
    std::string text(http::TlsPair::largest_file + 1, '\0');
    std::ifstream stream(path, std::ios::binary);
    stream.read(text.data(), std::ssize(text));
    if (stream.good()) refuse(fmt::format("is over {} KiB", http::TlsPair::largest_file >> 10));
    if (!stream.eof()) refuse(fmt::format("cannot be read: {}", std::strerror(errno)));
    text.resize(stream.gcount());
    if (text.find('\0') != std::string::npos)
      refuse("is not PEM text; convert DER or PKCS #12 with openssl, and save UTF-16 as UTF-8");
    // A chain that was joined from several files may have a mark before each part.
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    for (std::size_t at = 0; (at = text.find(byte_order_mark, at)) != std::string::npos;)
      text.erase(at, byte_order_mark.size());
    return text;
  }

  const config::Config& config;
  std::string_view key;
  const std::filesystem::path& path;
};

}  // namespace

// A share of the lifetime suits certificates of a day as well as of a year. Tools renew with a third left.
std::string TlsFiles::warning() const {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const std::string subject = "the API's certificate, " + certificate_file.string();
  if (now > valid_until)
    return fmt::format("{}, expired at {}, so clients refuse it; renew it", subject, minute_of(valid_until));
  if (now < valid_from)
    return fmt::format("{}, is not valid before {}, so clients refuse it", subject, minute_of(valid_from));
  if (valid_until - now < (valid_until - valid_from) / 10)
    return fmt::format("{}, expires at {}; renew it", subject, minute_of(valid_until));
  return {};
}

std::string TlsFiles::summary() const {
  return fmt::format("{}, valid until {}", certificate_file.string(), minute_of(valid_until));
}

std::optional<TlsFiles> read_tls_files(const config::Config& config) {
  if (config.server.tls_certificate.empty()) return std::nullopt;
  const PemFile certificate{config, "server.tls_certificate", config.server.tls_certificate};
  const PemFile key{config, "server.tls_key", config.server.tls_key};
  const http::TlsPair pair{certificate.read(), key.read()};
  try {
    const http::TlsContext context(pair);
    return TlsFiles{certificate.path, pair, context.valid_from(), context.valid_until()};
  } catch (const http::TlsPairError& error) {
    (error.is_in_key ? key : certificate).refuse(error.what());
  }
}

std::vector<std::filesystem::path> tls_files_of(const config::Config& config) {
  if (config.server.tls_certificate.empty()) return {};
  return {config.server.tls_certificate, config.server.tls_key};
}

}  // namespace baton::cli

// Reads and writes the files of `baton certs`. Each holds, in PEM, a private key, that key's certificate,
// further certificates, and the cluster's secret.
#pragma once

#include <openssl/x509.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace baton::actors {

using PrivateKey = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;
using WallTime = std::chrono::sys_seconds;

struct CertificateFile {
  // Throws std::system_error if the file cannot be read.
  static std::string read_text(const std::filesystem::path& path);
  // Throws std::runtime_error, which names `path`.
  static CertificateFile parse(const std::string& text, const std::filesystem::path& path);
  static CertificateFile read(const std::filesystem::path& path) { return parse(read_text(path), path); }

  // Only the owner can read the file. It is written under a temporary name, and renamed once it is complete.
  void write(const std::filesystem::path& path) const;

  PrivateKey key;
  Certificate certificate;
  std::vector<Certificate> others;
  std::string secret;  // Empty in the files of fda1852.
};

WallTime wall_time();
WallTime expiry_of(const X509* certificate);
std::string date_of(WallTime time);  // "2030-01-31", in UTC.

}  // namespace baton::actors

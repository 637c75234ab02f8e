#include "actors/node/membership/certificates.hpp"

#include <fmt/core.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "actors/runtime/certificate_file.hpp"

namespace baton::actors {
namespace {

namespace fs = std::filesystem;

void check_openssl(bool is_done) {
  if (!is_done) throw std::runtime_error("OpenSSL could not make a certificate");
}

std::uint64_t random_serial() {
  std::uint64_t serial = 0;
  check_openssl(RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof(serial)) == 1);
  return serial;
}

std::string new_cluster_secret() {
  std::string secret(32, '\0');
  check_openssl(
      RAND_bytes(reinterpret_cast<unsigned char*>(secret.data()), static_cast<int>(secret.size())) == 1);
  return secret;
}

std::uint64_t serial_of(const Certificate& certificate) {
  std::uint64_t serial = 0;
  ASN1_INTEGER_get_uint64(&serial, X509_get0_serialNumber(certificate.get()));
  return serial;
}

struct Subject {
  std::string name;
  WallTime expiry;
  bool is_authority = false;
  std::uint64_t serial = random_serial();
  PrivateKey key{EVP_EC_gen("P-256"), EVP_PKEY_free};
};

// Without an issuer, the certificate is self-signed. It is valid from 1970, so a host whose clock is behind
// still accepts it.
Certificate certify(const Subject& subject, const CertificateFile* issuer) {
  Certificate made(X509_new(), X509_free);
  X509* certificate = made.get();
  check_openssl(made && subject.key);
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), subject.serial);
  ASN1_TIME_set(X509_getm_notBefore(certificate), 0);
  ASN1_TIME_set(X509_getm_notAfter(certificate), subject.expiry.time_since_epoch().count());
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(subject.name.c_str()), -1, -1, 0);
  X509_set_issuer_name(certificate,
                       X509_get_subject_name(issuer != nullptr ? issuer->certificate.get() : certificate));
  X509_set_pubkey(certificate, subject.key.get());
  X509_EXTENSION* constraints =
      X509V3_EXT_conf_nid(nullptr, nullptr, NID_basic_constraints,
                          subject.is_authority ? "critical,CA:TRUE" : "critical,CA:FALSE");
  check_openssl(X509_add_ext(certificate, constraints, -1) == 1);
  X509_EXTENSION_free(constraints);
  check_openssl(X509_sign(certificate, (issuer != nullptr ? issuer->key : subject.key).get(), EVP_sha256()) >
                0);
  return made;
}

// A file may hold several authorities, which OpenSSL tells apart by their names.
Subject new_authority(std::chrono::days lifetime) {
  return {.name = fmt::format("baton cluster {:016x}", random_serial()),
          .expiry = wall_time() + lifetime,
          .is_authority = true};
}

fs::path authority_file(const config::Config& config) {
  return config.cluster.tls_dir / "authority.key";
}

CertificateFile read_authority(const config::Config& config) {
  if (fs::exists(authority_file(config))) return CertificateFile::read(authority_file(config));
  throw std::runtime_error(
      fmt::format("{} is missing; put it back, or empty the folder to make all certificates anew",
                  authority_file(config).string()));
}

void refuse_if_expired(const config::Config& config, const CertificateFile& authority) {
  const WallTime expiry = expiry_of(authority.certificate.get());
  if (expiry > wall_time()) return;
  throw std::runtime_error(fmt::format("{} expired on {}; replace it with `baton certs --renew`",
                                       authority_file(config).string(), date_of(expiry)));
}

fs::path write_node_file(const config::Config& config, const std::string& node,
                         const CertificateFile& authority, std::chrono::days lifetime) {
  const WallTime end = expiry_of(authority.certificate.get());
  // Earlier releases made authorities that never expire.
  const bool never_ends = end > wall_time() + std::chrono::years(1000);
  const Subject subject{.name = node, .expiry = never_ends ? wall_time() + lifetime : end};
  CertificateFile file{subject.key, certify(subject, &authority), authority.others, authority.secret};
  file.others.insert(file.others.begin(), authority.certificate);
  file.write(certificate_file(config, node));
  return certificate_file(config, node);
}

std::vector<fs::path> write_all_files(const config::Config& config, const CertificateFile& authority,
                                      std::chrono::days lifetime) {
  authority.write(authority_file(config));
  std::vector<fs::path> written{authority_file(config)};
  for (const config::Node& node : config.nodes)
    written.push_back(write_node_file(config, node.name, authority, lifetime));
  return written;
}

}  // namespace

fs::path certificate_file(const config::Config& config, const std::string& node) {
  return config.cluster.tls_dir / (node + ".pem");
}

std::vector<fs::path> make_certificates(const config::Config& config, std::chrono::days lifetime) {
  const auto has_file = [&](const config::Node& node) {
    return fs::exists(certificate_file(config, node.name));
  };
  // A new authority is made only if no file exists yet, because nodes of two authorities could not talk to
  // each other.
  if (!fs::exists(authority_file(config)) && std::ranges::none_of(config.nodes, has_file)) {
    fs::create_directories(config.cluster.tls_dir);
    const Subject subject = new_authority(lifetime);
    return write_all_files(config, {subject.key, certify(subject, nullptr), {}, new_cluster_secret()},
                           lifetime);
  }
  std::vector<fs::path> made;
  for (const config::Node& node : config.nodes) {
    if (has_file(node)) continue;
    const CertificateFile authority = read_authority(config);
    refuse_if_expired(config, authority);
    made.push_back(write_node_file(config, node.name, authority, lifetime));
  }
  return made;
}

std::vector<fs::path> renew_certificates(const config::Config& config, std::chrono::days lifetime) {
  const CertificateFile earlier = read_authority(config);
  Subject subject = new_authority(lifetime);
  CertificateFile authority{.key = subject.key,
                            .others = earlier.others,
                            .secret = earlier.secret.empty() ? new_cluster_secret() : earlier.secret};
  authority.others.insert(authority.others.begin(), {certify(subject, &earlier), earlier.certificate});
  std::erase_if(authority.others,
                [](const Certificate& other) { return expiry_of(other.get()) <= wall_time(); });
  subject.serial = serial_of(earlier.certificate);
  authority.certificate = certify(subject, nullptr);
  return write_all_files(config, authority, lifetime);
}

std::vector<fs::path> revoke_certificates(const config::Config& config, std::chrono::days lifetime) {
  CertificateFile authority = read_authority(config);
  refuse_if_expired(config, authority);
  if (authority.others.empty()) {
    throw std::runtime_error(
        "there are no earlier certificates to revoke; first run `baton certs --renew`, and copy its files to "
        "the hosts");
  }
  authority.others.clear();
  return write_all_files(config, authority, lifetime);
}

std::string cluster_secret_in(const fs::path& certificate_file) {
  std::string secret = CertificateFile::read(certificate_file).secret;
  if (!secret.empty()) return secret;
  throw std::runtime_error(
      fmt::format("{} lacks the secret that several front nodes share; run `baton certs --renew`, and copy "
                  "the files to the hosts",
                  certificate_file.string()));
}

std::uint64_t kv_password_in(const fs::path& certificate_file) {
  const CertificateFile file = CertificateFile::read(certificate_file);
  return serial_of(file.others.empty() ? file.certificate : file.others.front());
}

}  // namespace baton::actors

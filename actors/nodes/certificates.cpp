#include "actors/nodes/certificates.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <array>
#include <cstring>
#include <memory>
#include <system_error>

namespace baton::actors {
namespace {

namespace fs = std::filesystem;

using Key = std::unique_ptr<EVP_PKEY, decltype([](EVP_PKEY* key) { EVP_PKEY_free(key); })>;
using Certificate = std::unique_ptr<X509, decltype([](X509* certificate) { X509_free(certificate); })>;
using File = std::unique_ptr<BIO, decltype([](BIO* file) { BIO_free(file); })>;

struct Identity {
  Key key;
  Certificate certificate;
};

void check(bool is_done) {
  if (!is_done) throw std::runtime_error("OpenSSL could not make a certificate");
}

void add_extension(X509* certificate, int id, const char* value) {
  X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, id, value);
  check(X509_add_ext(certificate, extension, -1) == 1);
  X509_EXTENSION_free(extension);
}

// Without an authority it is one. It is valid whatever a host's clock says, and so never has to be renewed.
Identity make_identity(const std::string& name, const Identity* authority) {
  Identity made{Key(EVP_EC_gen("P-256")), Certificate(X509_new())};
  const Identity& signer = authority != nullptr ? *authority : made;
  X509* certificate = made.certificate.get();
  std::uint64_t serial = 0;
  check(made.key && RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof(serial)) == 1);
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial);
  ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z");
  ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z");
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get()));
  X509_set_pubkey(certificate, made.key.get());
  add_extension(certificate, NID_basic_constraints,
                authority != nullptr ? "critical,CA:FALSE" : "critical,CA:TRUE");
  check(X509_sign(certificate, signer.key.get(), EVP_sha256()) > 0);
  return made;
}

// Only its owner can read it, and it gets its name only once it is whole.
void write_file(const fs::path& path, const Identity& identity, const Identity* authority) {
  const std::string draft = path.string() + ".new";
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  const File file(BIO_new_fd(descriptor, BIO_CLOSE));
  const bool is_written =
      descriptor >= 0 &&
      PEM_write_bio_PrivateKey(file.get(), identity.key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1 &&
      PEM_write_bio_X509(file.get(), identity.certificate.get()) == 1 &&
      (authority == nullptr || PEM_write_bio_X509(file.get(), authority->certificate.get()) == 1);
  if (!is_written) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  fs::rename(draft, path);
}

File open_file(const fs::path& path) {
  File file(BIO_new_file(path.c_str(), "r"));
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path.string());
  return file;
}

Certificate next_certificate(const File& file, const fs::path& path) {
  Certificate certificate(PEM_read_bio_X509(file.get(), nullptr, nullptr, nullptr));
  if (!certificate) throw std::runtime_error(path.string() + " is not as `baton certs` makes it");
  return certificate;
}

Identity read_authority(const fs::path& path) {
  const File file = open_file(path);
  Key key(PEM_read_bio_PrivateKey(file.get(), nullptr, nullptr, nullptr));
  return {std::move(key), next_certificate(file, path)};
}

// Nodes of two authorities could not talk to each other.
void make_authority(const config::Config& config, const fs::path& path) {
  for (const config::Node& node : config.nodes) {
    if (!fs::exists(certificate_file(config, node.name))) continue;
    throw std::runtime_error(
        fmt::format("{} is missing, which signed {}; put it back, or empty the folder to "
                    "make all certificates anew",
                    path.string(), certificate_file(config, node.name).string()));
  }
  fs::create_directories(path.parent_path());
  write_file(path, make_identity("baton cluster", nullptr), nullptr);
}

}  // namespace

fs::path certificate_file(const config::Config& config, const std::string& node) {
  return config.cluster.tls_dir / (node + ".pem");
}

std::vector<fs::path> make_certificates(const config::Config& config) {
  const fs::path authority_file = config.cluster.tls_dir / "authority.key";
  std::vector<fs::path> made;
  for (const config::Node& node : config.nodes) {
    const fs::path path = certificate_file(config, node.name);
    if (fs::exists(path)) continue;
    if (!fs::exists(authority_file)) make_authority(config, made.emplace_back(authority_file));
    const Identity authority = read_authority(authority_file);
    write_file(made.emplace_back(path), make_identity(node.name, &authority), &authority);
  }
  return made;
}

std::uint64_t kv_password_in(const fs::path& certificate_file) {
  const File file = open_file(certificate_file);
  next_certificate(file, certificate_file);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  X509_digest(next_certificate(file, certificate_file).get(), EVP_sha256(), digest.data(), nullptr);
  std::uint64_t password = 0;
  std::memcpy(&password, digest.data(), sizeof(password));
  return password;
}

}  // namespace baton::actors

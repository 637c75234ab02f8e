#include "actors/runtime/certificate_file.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <fstream>
#include <sstream>
#include <system_error>

namespace baton::actors {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

Bio reader_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Without this, OpenSSL asks for an encrypted key's password on the terminal.
int no_password(char*, int, int, void*) {
  return -1;
}

constexpr const char* secret_label = "BATON CLUSTER SECRET";

std::string secret_in(const std::string& text) {
  unsigned char* bytes = nullptr;
  long size = 0;
  if (PEM_bytes_read_bio(&bytes, &size, nullptr, secret_label, reader_of(text).get(), no_password, nullptr) !=
      1)
    return {};
  std::string secret(reinterpret_cast<const char*>(bytes), size);
  OPENSSL_free(bytes);
  return secret;
}

}  // namespace

std::string CertificateFile::read_text(const std::filesystem::path& path) {
  const std::ifstream file(path);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path.string());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

CertificateFile CertificateFile::parse(const std::string& text, const std::filesystem::path& path) {
  CertificateFile file;
  file.key = {PEM_read_bio_PrivateKey(reader_of(text).get(), nullptr, no_password, nullptr), EVP_PKEY_free};
  const Bio reader = reader_of(text);
  file.certificate = {PEM_read_bio_X509(reader.get(), nullptr, no_password, nullptr), X509_free};
  while (X509* other = PEM_read_bio_X509(reader.get(), nullptr, no_password, nullptr))
    file.others.emplace_back(other, X509_free);
  const bool was_read_to_the_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const bool is_sound = was_read_to_the_end && file.key && file.certificate &&
                        X509_check_private_key(file.certificate.get(), file.key.get()) == 1;
  file.secret = secret_in(text);
  ERR_clear_error();
  if (!is_sound) throw std::runtime_error(path.string() + " is not as `baton certs` makes it");
  return file;
}

void CertificateFile::write(const std::filesystem::path& path) const {
  const std::string draft = path.string() + ".new";
  unlink(draft.c_str());
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const Bio file(BIO_new_fd(descriptor, BIO_CLOSE), BIO_free);
  bool is_written =
      descriptor >= 0 &&
      (secret.empty() ||
       PEM_write_bio(file.get(), secret_label, "", reinterpret_cast<const unsigned char*>(secret.data()),
                     std::ssize(secret)) > 0) &&
      PEM_write_bio_PrivateKey(file.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1 &&
      PEM_write_bio_X509(file.get(), certificate.get()) == 1;
  for (const Certificate& other : others)
    is_written = is_written && PEM_write_bio_X509(file.get(), other.get()) == 1;
  if (!is_written) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  std::filesystem::rename(draft, path);
}

WallTime wall_time() {
  return std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
}

WallTime expiry_of(const X509* certificate) {
  std::tm time{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &time);
  return WallTime(std::chrono::seconds(timegm(&time)));
}

std::string date_of(WallTime time) {
  return fmt::format("{:%F}", fmt::gmtime(std::time_t{time.time_since_epoch().count()}));
}

}  // namespace baton::actors

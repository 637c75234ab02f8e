#include "actors/cli/client/trust.hpp"

#include <fmt/core.h>
#include <openssl/x509.h>

#include <cstdlib>

#include "model/hub/authorities.hpp"

namespace baton::chat {

void set_authorities(CURL* curl) {
  model::trust_system_authorities(curl);
  // The system's folder repeats the system's file. With a folder, libcurl would parse the file again for each
  // connection, and `baton bench` would count that time as the server's.
  curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
}

std::string describe_failure(CURL* curl, CURLcode code) {
  const char* name = model::variable_with_authorities();
  if (name != nullptr && code == CURLE_SSL_CACERT_BADFILE)
    return fmt::format("cannot read certificates from {}, which {} names", std::getenv(name), name);
  if (code == CURLE_SSL_CONNECT_ERROR)
    return "the TLS handshake failed; if the server has no TLS, use http://";
  if (code != CURLE_PEER_FAILED_VERIFICATION) return curl_easy_strerror(code);
  long verdict = X509_V_OK;
  curl_easy_getinfo(curl, CURLINFO_SSL_VERIFYRESULT, &verdict);
  // libcurl compares the name itself, after OpenSSL has accepted the chain.
  if (verdict == X509_V_OK || verdict == X509_V_ERR_UNSPECIFIED)
    return "the server's certificate is for another host name";
  std::string failure =
      fmt::format("the server's certificate is not trusted: {}", X509_verify_cert_error_string(verdict));
  if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID) return failure;
  // CURL_CA_BUNDLE wins, so with that one set, advice about the other would mislead.
  return fmt::format("{}; for a private authority, set {} to its certificate", failure,
                     name != nullptr ? name : "SSL_CERT_FILE");
}

}  // namespace baton::chat

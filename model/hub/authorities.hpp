// The certificate authorities that baton trusts for HTTPS.
#pragma once

#include <curl/curl.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>

namespace baton::model {

// The variable that names a file of them, as for the curl command. Null if neither is set.
inline const char* variable_with_authorities() {
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const char* file = std::getenv(name);
    if (file != nullptr && *file != '\0') return name;
  }
  return nullptr;
}

// libcurl knows only where the system that built it keeps them, and the wheel takes it to other systems.
inline void trust_system_authorities(CURL* curl) {
  if (const char* name = variable_with_authorities()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, std::getenv(name));
    return;
  }
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt",                 // Debian and Ubuntu
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Red Hat and Amazon Linux
                           "/etc/ssl/ca-bundle.pem"}) {                          // SUSE
    if (access(file, R_OK) != 0) continue;
    curl_easy_setopt(curl, CURLOPT_CAINFO, file);
    return;
  }
}

}  // namespace baton::model

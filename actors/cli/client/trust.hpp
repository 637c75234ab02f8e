// Which authorities baton's clients trust for an https URL.
#pragma once

#include <curl/curl.h>

#include <string>

namespace baton::chat {

// Those in the file that CURL_CA_BUNDLE or SSL_CERT_FILE names, as for the curl command. Otherwise the
// system's.
void set_authorities(CURL* curl);

// Why a transfer failed, with advice if the cause is a certificate.
std::string describe_failure(CURL* curl, CURLcode code);

}  // namespace baton::chat

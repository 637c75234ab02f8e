#include "actors/node/membership/etcd_client.hpp"

#include <curl/curl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "messages/etcd.pb.h"
#include "model/hub/authorities.hpp"
#include "model/text/utf8.hpp"

namespace baton::actors {
namespace {

// Short enough that a member which has fallen silent leaves time to renew the lease at another.
constexpr long call_milliseconds = 700;
constexpr long login_milliseconds = 5000;  // etcd checks the password with bcrypt.
constexpr std::size_t largest_response = 1 << 20;
// A gRPC message follows one byte that says whether it is compressed, and its length in four.
constexpr std::size_t grpc_prefix_bytes = 5;

std::string grpc_frame(const Message& message) {
  const std::string body = message.SerializeAsString();
  std::string frame(1, '\0');
  for (int shift = 24; shift >= 0; shift -= 8) frame += static_cast<char>(body.size() >> shift);
  return frame + body;
}

std::size_t keep_response(char* bytes, std::size_t, std::size_t count, void* response) {
  auto& text = *static_cast<std::string*>(response);
  return text.append(bytes, count).size() <= largest_response ? count : CURL_WRITEFUNC_ERROR;
}

std::string describe(CURLcode failure) {
  if (failure == CURLE_SSL_CACERT_BADFILE)
    return "cannot be called: etcd_ca_file holds no certificate in PEM";
  if (failure == CURLE_SSL_CERTPROBLEM)
    return "cannot be called: etcd_certificate and etcd_key are not a matching pair in PEM, or the key is "
           "encrypted";
  return fmt::format("does not answer: {}", curl_easy_strerror(failure));
}

std::string password_in(const std::filesystem::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  if (line.ends_with('\r')) line.pop_back();
  return std::string(model::without_byte_order_mark(line));
}

}  // namespace

EtcdClient::EtcdClient(const config::Config& config)
    : settings_(config.cluster), curl_(curl_easy_init(), curl_easy_cleanup) {
  for (const auto& [key, file] : {std::pair{"etcd_password_file", settings_.etcd_password_file},
                                  {"etcd_ca_file", settings_.etcd_ca_file},
                                  {"etcd_certificate", settings_.etcd_certificate},
                                  {"etcd_key", settings_.etcd_key}}) {
    if (file.empty() || access(file.c_str(), R_OK) == 0) continue;
    throw config::ConfigError(fmt::format("{}: cannot read {}: {}",
                                          config.where(fmt::format("cluster.{}", key)), file.string(),
                                          std::strerror(errno)));
  }
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // A call does not wait for a name server beyond its time.
  curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_response);
  if (settings_.etcd_ca_file.empty()) {
    model::trust_system_authorities(curl);
  } else {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.etcd_ca_file.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  if (settings_.etcd_certificate.empty()) return;
  curl_easy_setopt(curl, CURLOPT_SSLCERT, settings_.etcd_certificate.c_str());
  curl_easy_setopt(curl, CURLOPT_SSLKEY, settings_.etcd_key.c_str());
  curl_easy_setopt(curl, CURLOPT_KEYPASSWD, "");  // Or OpenSSL would ask the terminal for an encrypted key's.
}

// A token expires, and one member may not know another's.
void EtcdClient::call(const std::string& method, const Message& request, Message& response) {
  try {
    if (!settings_.etcd_user.empty() && token_.empty()) log_in();
    exchange(method, request, response, call_milliseconds);
  } catch (const EtcdError&) {
    token_.clear();
    member_ = (member_ + 1) % settings_.etcd.size();
    throw;
  }
}

// The file is read each time, so the password can be changed while the node runs.
void EtcdClient::log_in() {
  etcd::AuthenticateRequest request;
  request.set_name(settings_.etcd_user);
  request.set_password(password_in(settings_.etcd_password_file));
  etcd::AuthenticateResponse response;
  exchange("Auth/Authenticate", request, response, login_milliseconds);
  token_ = response.token();
}

void EtcdClient::exchange(const std::string& method, const Message& request, Message& response,
                          long milliseconds) {
  const std::string& member = settings_.etcd[member_];
  const std::string body = grpc_frame(request);
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "content-type: application/grpc"), curl_slist_free_all);
  curl_slist_append(headers.get(), "te: trailers");
  // A member that is cut off from the others then says so, and does not hold the call.
  curl_slist_append(headers.get(), "hasleader: true");
  if (!token_.empty()) curl_slist_append(headers.get(), ("token: " + token_).c_str());

  CURL* curl = curl_.get();
  std::string answer;
  curl_easy_setopt(curl, CURLOPT_URL, fmt::format("{}/etcdserverpb.{}", member, method).c_str());
  // libcurl 7.88 cannot use a connection of HTTP/2 without TLS a second time.
  curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, member.starts_with("http:") ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, std::exchange(has_failed_, true) ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, call_milliseconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, milliseconds);
  const auto fail = [&](const std::string& reason) {
    return EtcdError(fmt::format("etcd at {} {}", member, reason));
  };
  if (const CURLcode result = curl_easy_perform(curl); result != CURLE_OK) throw fail(describe(result));
  if (const std::string status = header("grpc-status"); status != "0")
    throw fail(status.empty() ? "does not speak gRPC"
                              : fmt::format("answered {:?}", header("grpc-message").substr(0, 200)));
  if (answer.size() < grpc_prefix_bytes || !response.ParseFromString(answer.substr(grpc_prefix_bytes)))
    throw fail("gave an answer that cannot be read");
  has_failed_ = false;
}

// Of the last response. The status is in its trailers, unless the call failed at once.
std::string EtcdClient::header(const char* name) const {
  curl_header* found = nullptr;
  const bool is_there =
      curl_easy_header(curl_.get(), name, 0, CURLH_HEADER | CURLH_TRAILER, -1, &found) == CURLHE_OK;
  return is_there ? found->value : "";
}

}  // namespace baton::actors

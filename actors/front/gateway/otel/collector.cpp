#include "actors/front/gateway/otel/collector.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include "actors/front/gateway/otel/otlp.pb.h"

namespace baton::otel {
namespace {

constexpr std::size_t longest_kept_response = 64 << 10;

std::string traces_url(std::string endpoint) {
  constexpr const char* path = "/v1/traces";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint.ends_with(path) ? endpoint : endpoint + path;
}

std::size_t keep_start_of_response(char* bytes, std::size_t, std::size_t count, void* response) {
  auto& kept = *static_cast<std::string*>(response);
  kept.append(bytes, std::min(count, longest_kept_response - kept.size()));
  return count;
}

int is_stopped(void* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

std::string describe_failure(CURLcode failure) {
  // That is how libcurl takes the first bytes of HTTP/2.
  if (failure == CURLE_UNSUPPORTED_PROTOCOL)
    return "does not answer in HTTP/1.1; if that is its port for gRPC, use the one for HTTP, usually 4318";
  return fmt::format("does not answer: {}", curl_easy_strerror(failure));
}

std::string describe_status(long status) {
  const char* advice = "";
  if (status == 401 || status == 403) advice = "; check OTEL_EXPORTER_OTLP_HEADERS";
  if (status / 100 == 3 || status == 404 || status == 405) advice = "; check server.otlp_endpoint";
  return fmt::format("answers with status {}{}", status, advice);
}

}  // namespace

Collector::Collector(std::string endpoint, const Pairs& headers, std::chrono::milliseconds timeout)
    : url_(traces_url(std::move(endpoint))),
      headers_(curl_slist_append(nullptr, "Content-Type: application/x-protobuf"), curl_slist_free_all),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  curl_slist_append(headers_.get(), "Expect:");
  for (const auto& [name, value] : headers)
    curl_slist_append(headers_.get(), fmt::format("{}: {}", name, value).c_str());
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url_.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "baton");
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(timeout.count()));
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // A call does not wait for a name server beyond its time.
  curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_start_of_response);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopped);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

Receipt Collector::post(const std::string& body, std::stop_token stop) {
  CURL* curl = curl_.get();
  std::string response;
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop);
  if (const CURLcode failure = curl_easy_perform(curl); failure != CURLE_OK)
    return {.problem = describe_failure(failure), .may_retry = true};

  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 == 2) {
    otlp::ExportResponse answer;
    return {.rejected_spans =
                answer.ParseFromString(response) ? answer.partial_success().rejected_spans() : 0};
  }
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  // OTLP allows a retry only after these.
  return {.problem = describe_status(status),
          .may_retry = status == 429 || status == 502 || status == 503 || status == 504,
          .retry_after = std::chrono::seconds(retry_after)};
}

}  // namespace baton::otel

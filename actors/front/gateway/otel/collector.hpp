// A client of an OpenTelemetry collector's OTLP/HTTP receiver.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "actors/front/gateway/otel/environment.hpp"

struct curl_slist;  // NOLINT(readability-identifier-naming)

namespace baton::otel {

struct Receipt {
  // Empty if the collector took the request. It quotes nothing that the collector said, since an error page
  // may repeat a secret header.
  std::string problem;
  bool may_retry = false;
  std::chrono::seconds retry_after{};
  std::int64_t rejected_spans = 0;  // Of a request that it took.
};

class Collector {
 public:
  // `endpoint` is as in the config.
  Collector(std::string endpoint, const Pairs& headers, std::chrono::milliseconds timeout);

  const std::string& url() const { return url_; }
  // Blocks until the timeout at most, and for about a second after `stop`.
  Receipt post(const std::string& body, std::stop_token stop);

 private:
  std::string url_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace baton::otel

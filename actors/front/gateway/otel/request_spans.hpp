// RequestSpans hears what happens to one HTTP request, whichever API it is for. Its copies share one record,
// which goes to the exporter once the request has ended and the cluster has given each answer's timeline.
// After a hang-up or a stop string, the timelines come last.
#pragma once

#include <functional>
#include <memory>

#include "actors/front/gateway/http/exchange.hpp"
#include "actors/front/gateway/otel/record.hpp"

namespace baton::otel {

class Exporter;

// Safe from any thread. Every call does nothing if the request is not traced.
class RequestSpans {
 public:
  RequestSpans() = default;
  // Decides whether the request is traced, which it never is without an exporter. It is called when the
  // request has been read, or is refused unread. `route` and `operation` must be constants.
  RequestSpans(const std::shared_ptr<Exporter>& exporter, const http::RequestHead& head,
               std::string_view route, std::string_view operation, const std::string& tenant);

  bool is_traced() const { return shared_ != nullptr; }

  // The request's way through the gateway's workers.
  void await_worker(http::Stage stage) const;
  void begin_work(http::Stage stage) const;
  void end_work() const;

  // For Generation::on_timeline, just before this answer is submitted.
  std::function<void(http::Timeline)> follow(std::size_t answer) const;

  struct End {
    std::string_view id;
    const http::ApiError* error = nullptr;
    bool is_hang_up = false;
    bool has_sent_200 = false;  // A stream may fail, or lose its client, after that.
    std::optional<Usage> usage;
  };
  void end(End end) const;

 private:
  struct Shared;

  void enter(std::string_view stage) const;

  std::shared_ptr<Shared> shared_;
};

}  // namespace baton::otel

#include "actors/front/gateway/otel/request_spans.hpp"

#include <mutex>
#include <random>
#include <utility>

#include "actors/front/gateway/otel/exporter.hpp"

namespace baton::otel {
namespace {

bool is_sampled(double share) {
  thread_local std::mt19937_64 random(std::random_device{}());
  return std::bernoulli_distribution(share)(random);
}

// The log's word for it.
std::string cause_of(const http::ApiError& error) {
  if (error.code() == "timed_out") return "deadline";
  if (error.code() == "rate_limit_exceeded") return "rate_limited";
  const bool is_own_cause = error.code() == "slow_reader" || error.status() == 429 || error.status() >= 500;
  return is_own_cause ? error.code() : "invalid";
}

// The cluster knows more causes than the client is told. For example, a 503 may be for a shutdown.
void settle_cause(Record& record) {
  if (record.answers.empty()) return;
  const http::Timeline* last = &record.answers.front().timeline;
  for (const Record::Answer& answer : record.answers) {
    if (answer.timeline.cause != "deferred") last = &answer.timeline;
  }
  if (!record.cause.empty() && (record.has_several_answers() || last->is_complete)) return;
  record.cause = last->cause;
  if (!last->reason.empty()) record.reason = last->reason;
}

// A record that is still being written. Its last holder lets it go to the exporter.
struct Recording {
  ~Recording() {
    settle_cause(record);
    exporter->add(std::move(record));
  }

  Microseconds now() const {
    return std::chrono::floor<Microseconds>(std::chrono::steady_clock::now() - began_at);
  }

  std::shared_ptr<Exporter> exporter;
  std::chrono::steady_clock::time_point began_at;
  Record record;  // Only the cluster's thread writes its `answers`, so they need no lock.
};

}  // namespace

struct RequestSpans::Shared {
  std::mutex mutex;
  std::shared_ptr<Recording> recording = std::make_shared<Recording>();  // Null once the request has ended.
  std::size_t followed = 0;
};

RequestSpans::RequestSpans(const std::shared_ptr<Exporter>& exporter, const http::RequestHead& head,
                           std::string_view route, std::string_view operation, const std::string& tenant) {
  if (!exporter || (head.method != "POST" && head.method != "PUT")) return;
  const std::optional<Parent> parent = parse_traceparent(head.traceparent);
  if (parent ? (parent->flags & sampled_flag) == 0 : !is_sampled(exporter->sample_share())) return;
  shared_ = std::make_shared<Shared>();
  Recording& recording = *shared_->recording;
  recording.exporter = exporter;
  recording.began_at = head.began_at;
  const Microseconds reading = recording.now();
  recording.record = {.parent = parent,
                      .trace_state = parent ? parse_tracestate(head.tracestate) : "",
                      .method = head.method == "PUT" ? "PUT" : "POST",
                      .route = route,
                      .operation = operation,
                      .client_id = head.client_id,
                      .tenant = tenant,
                      .began_at = std::chrono::system_clock::now() - reading,
                      .stages = {{.name = "reading", .to = reading}}};
}

void RequestSpans::await_worker(http::Stage stage) const {
  enter(stage == http::Stage::compiling ? "awaiting_compiler" : "awaiting_tokenizer");
}

void RequestSpans::begin_work(http::Stage stage) const {
  enter(stage == http::Stage::compiling ? "compiling" : "tokenizing");
}

void RequestSpans::end_work() const {
  enter({});
}

// Ends the open stage, and begins another unless `stage` is empty.
void RequestSpans::enter(std::string_view stage) const {
  if (!shared_) return;
  const std::scoped_lock lock(shared_->mutex);
  if (!shared_->recording) return;
  const Microseconds now = shared_->recording->now();
  std::vector<Record::Stage>& stages = shared_->recording->record.stages;
  stages.back().to = std::min(stages.back().to, now);
  if (!stage.empty()) stages.push_back({.name = stage, .from = now});
}

std::function<void(http::Timeline)> RequestSpans::follow(std::size_t answer) const {
  if (!shared_) return nullptr;
  const std::scoped_lock lock(shared_->mutex);
  if (!shared_->recording || shared_->followed == most_answers) return nullptr;
  shared_->followed += 1;
  return [recording = shared_->recording, answer,
          submitted = shared_->recording->now()](http::Timeline timeline) {
    recording->record.answers.push_back({answer, submitted, std::move(timeline)});
  };
}

void RequestSpans::end(End end) const {
  if (!shared_) return;
  const std::scoped_lock lock(shared_->mutex);
  const std::shared_ptr<Recording> recording = std::exchange(shared_->recording, nullptr);
  if (!recording) return;
  Record& record = recording->record;
  record.duration = recording->now();
  record.id = end.id;
  record.usage = std::move(end.usage);
  if (end.has_sent_200) record.status = 200;
  if (end.is_hang_up) record.cause = "hang_up";
  if (end.error == nullptr) {
    const bool was_aborted_early = !end.is_hang_up && shared_->followed == 0;
    if (was_aborted_early) record.cause = "cancelled";
    return;
  }
  const int status = end.error->status();
  if (!end.has_sent_200) record.status = status;
  // By the conventions for HTTP, a 4xx is no failure of the server.
  record.is_failure = end.has_sent_200 || status >= 500;
  record.error_code = end.error->code();
  record.cause = cause_of(*end.error);
  // Any other error's message may quote the request.
  if (status == 429 || status == 503) record.reason = end.error->what();
}

}  // namespace baton::otel

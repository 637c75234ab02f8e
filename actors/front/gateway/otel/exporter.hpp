// Sends spans to a collector from a thread of its own. A request never waits for the collector: if the
// collector does not keep up, the oldest spans are dropped.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <thread>

#include "actors/front/gateway/otel/collector.hpp"
#include "actors/front/gateway/otel/export_settings.hpp"
#include "actors/front/gateway/otel/record.hpp"

namespace baton::otel {

// Each span is counted in one of these.
struct SpanCounts {
  std::int64_t exported = 0;
  std::int64_t dropped = 0;
  std::int64_t waiting = 0;
};

// Safe from any thread.
class Exporter {
 public:
  explicit Exporter(ExportSettings settings);

  double sample_share() const { return settings_.sample_share; }
  void add(Record record);
  SpanCounts counts() const;
  // For a process that is about to end. Returns once all spans are sent, a post has failed, or a second has
  // passed.
  void flush();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Batch {
    std::string body;
    std::int64_t spans = 0;
  };

  void run(const std::stop_token& stop);
  Batch take_batch(Lock& lock);
  void deliver(const Batch& batch, Lock& lock, const std::stop_token& stop);
  Record take_oldest();
  void drop(std::int64_t spans);
  void log_health(std::string problem);

  const ExportSettings settings_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Record> queue_;
  std::size_t queue_bytes_ = 0;
  SpanCounts counts_;
  bool has_overflowed_ = false;  // Since the last post.
  bool is_flushing_ = false;
  bool has_flush_failed_ = false;

  // Only the exporter's thread uses these.
  Collector collector_;
  std::mt19937_64 random_;
  std::chrono::milliseconds backoff_{};
  Clock::time_point quiet_until_;
  bool has_warned_ = false;  // And has not said since that all is well.

  std::jthread thread_;
};

}  // namespace baton::otel

#include "actors/front/gateway/otel/exporter.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "actors/front/gateway/otel/encoding.hpp"

namespace baton::otel {
namespace {

using namespace std::chrono_literals;

// Requests that end within this time share a post.
constexpr std::chrono::milliseconds gathering_time = 200ms;
// About 400 KB, and under 2 MB with the longest `tracestate`. Collectors commonly take 4 MB or more.
constexpr std::int64_t batch_spans = 2048;
constexpr std::chrono::milliseconds first_backoff = 250ms;
constexpr std::chrono::seconds longest_backoff = 10s;
constexpr std::chrono::seconds longest_retry_after = 60s;
// So that one batch which the collector can never take does not hold up the others for good.
constexpr int most_tries = 10;
constexpr std::chrono::seconds warning_interval = 60s;
constexpr std::chrono::seconds flush_time = 1s;

std::mt19937_64 generator_of_ids() {
  std::random_device device;
  std::seed_seq seed = {device(), device(), device(), device()};
  return std::mt19937_64(seed);
}

}  // namespace

Exporter::Exporter(ExportSettings settings)
    : settings_(std::move(settings)),
      collector_(settings_.endpoint, settings_.environment.headers, settings_.timeout),
      random_(generator_of_ids()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Exporter::add(Record record) {
  const Lock lock(mutex_);
  if (counts_.waiting == 0) changed_.notify_all();  // Otherwise the thread is at work already.
  counts_.waiting += record.spans();
  queue_bytes_ += queue_.emplace_back(std::move(record)).bytes();
  while (queue_bytes_ > settings_.queue_bytes) {
    drop(take_oldest().spans());
    has_overflowed_ = true;
  }
}

SpanCounts Exporter::counts() const {
  const Lock lock(mutex_);
  return counts_;
}

void Exporter::flush() {
  Lock lock(mutex_);
  is_flushing_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, flush_time, [this] { return counts_.waiting == 0 || has_flush_failed_; });
  if (counts_.waiting > 0) spdlog::warn("stopping with {} spans that were not exported", counts_.waiting);
}

void Exporter::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "span-exporter");
  Lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
    if (counts_.waiting < batch_spans)
      changed_.wait_for(lock, stop, gathering_time, [this] { return is_flushing_; });
    if (!queue_.empty()) deliver(take_batch(lock), lock, stop);
  }
}

Exporter::Batch Exporter::take_batch(Lock& lock) {
  Batch batch;
  std::vector<Record> records;
  while (!queue_.empty() && batch.spans < batch_spans)
    batch.spans += records.emplace_back(take_oldest()).spans();
  lock.unlock();
  batch.body = encode(records, settings_, random_);
  records.clear();
  lock.lock();
  return batch;
}

void Exporter::deliver(const Batch& batch, Lock& lock, const std::stop_token& stop) {
  for (int tries = 1; !stop.stop_requested(); ++tries) {
    const bool is_for_flush = is_flushing_;
    lock.unlock();
    const Receipt receipt = collector_.post(batch.body, stop);
    lock.lock();
    if (receipt.problem.empty()) {
      const std::int64_t rejected = std::clamp<std::int64_t>(receipt.rejected_spans, 0, batch.spans);
      drop(rejected);
      counts_.waiting -= batch.spans - rejected;
      counts_.exported += batch.spans - rejected;
      backoff_ = 0ms;
      log_health(rejected > 0 ? "rejects some spans, and its own log may say why" : "");
      return changed_.notify_all();
    }
    const bool gives_up = !receipt.may_retry || tries == most_tries;
    if (gives_up) drop(batch.spans);
    log_health(receipt.problem);
    has_flush_failed_ = is_for_flush;
    changed_.notify_all();
    backoff_ = std::clamp<std::chrono::milliseconds>(2 * backoff_, first_backoff, longest_backoff);
    const auto pause =
        std::max<Clock::duration>(backoff_, std::clamp(receipt.retry_after, 0s, longest_retry_after));
    changed_.wait_for(lock, stop, pause, [&] { return is_flushing_ && !is_for_flush; });
    if (gives_up) return;
  }
}

Record Exporter::take_oldest() {
  queue_bytes_ -= queue_.front().bytes();
  Record record = std::move(queue_.front());
  queue_.pop_front();
  return record;
}

void Exporter::drop(std::int64_t spans) {
  counts_.waiting -= spans;
  counts_.dropped += spans;
}

// After each post. The log gets two lines a minute at most, however often the collector comes and goes.
void Exporter::log_health(std::string problem) {
  const bool has_overflowed = std::exchange(has_overflowed_, false);
  if (problem.empty() && has_overflowed) problem = "has fallen behind, so the oldest spans were dropped";
  if (problem.empty() && std::exchange(has_warned_, false))
    spdlog::info("the collector at {} takes spans again; {} dropped so far", collector_.url(),
                 counts_.dropped);
  if (problem.empty() || Clock::now() < quiet_until_) return;
  quiet_until_ = Clock::now() + warning_interval;
  has_warned_ = true;
  spdlog::warn("the collector at {} {}; {} spans wait, {} dropped so far", collector_.url(), problem,
               counts_.waiting, counts_.dropped);
}

}  // namespace baton::otel

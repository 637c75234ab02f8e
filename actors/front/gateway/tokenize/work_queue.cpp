#include "actors/front/gateway/tokenize/work_queue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace baton::http {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double busy_memory_seconds = 2;

const char* purpose_of(Stage stage) {
  return stage == Stage::compiling ? "for their grammars to be compiled" : "to be tokenized";
}

}  // namespace

bool WorkQueue::has_spare_time(Time now) const {
  return waiting_.empty() &&
         busy_seconds_at(now) < busy_memory_seconds * static_cast<double>(shape_.workers) / 4;
}

std::optional<Ending> WorkQueue::refusal(Work work, Time now, Microseconds allowed) const {
  if (waiting_.size() >= shape_.most_waiting) {
    return Ending{
        .outcome = Outcome::overloaded,
        .reason = fmt::format("{} requests are waiting {}", waiting_.size(), purpose_of(shape_.stage)),
        .shortage = Shortage::gateway};
  }
  const double ahead = std::accumulate(waiting_.begin(), place_for(work), 0.0,
                                       [](double sum, const Entry& entry) { return sum + entry.work.size; });
  const Microseconds wait = entry_with(work.key) != nullptr ? Microseconds(0) : wait_behind(ahead, now);
  return wait > allowed ? std::optional(too_late(wait - allowed)) : std::nullopt;
}

void WorkQueue::add(std::shared_ptr<Task> task, Work work, Time now) {
  if (entry_with(work.key) != nullptr) work.size = 0;
  waiting_.insert(place_for(work), {std::move(task), work, now});
}

void WorkQueue::withdraw(const Task& task) {
  std::erase_if(waiting_, [&](const Entry& entry) { return entry.task.get() == &task; });
}

std::vector<WorkQueue::Late> WorkQueue::take_late(Time now, Microseconds allowed) {
  std::vector<Late> late;
  std::deque<Entry> kept;
  double ahead = 0;
  for (Entry& entry : waiting_) {
    const Microseconds to_come = entry.work.size == 0 ? Microseconds(0) : wait_behind(ahead, now);
    if (const Microseconds wait = now - entry.added_at + to_come; wait > allowed) {
      late.push_back({std::move(entry.task), too_late(wait - allowed)});
    } else {
      ahead += entry.work.size;
      kept.push_back(std::move(entry));
    }
  }
  waiting_ = std::move(kept);
  return late;
}

std::shared_ptr<Task> WorkQueue::start_next(Time now) {
  if (waiting_.empty() || running_.size() == shape_.workers) return nullptr;
  Entry& entry = running_.emplace_back(std::move(waiting_.front()));
  waiting_.pop_front();
  entry.started_at = now;
  return entry.task;
}

void WorkQueue::finish(const Task& task, Time now) {
  const auto found = std::ranges::find(running_, &task, [](const Entry& entry) { return entry.task.get(); });
  const double seconds = Seconds(now - found->started_at).count();
  if (found->work.size > 0) {
    constexpr double kept = 0.8;
    // A task that ran while the whole process was held up must not make all later ones look slow.
    constexpr double most_surprise = 8;
    recent_seconds_ =
        kept * recent_seconds_ + std::min(seconds, most_surprise * found->work.size * seconds_a_unit_);
    recent_size_ = kept * recent_size_ + found->work.size;
    seconds_a_unit_ = recent_seconds_ / recent_size_;
  }
  busy_seconds_ = busy_seconds_at(now) + seconds;
  finished_at_ = now;
  running_.erase(found);
}

void WorkQueue::add_load(GatewayLoad& load, Time now) const {
  for (const Entry& entry : waiting_) load.stages[shape_.stage].add(now - entry.added_at);
  for (const Entry& entry : running_) load.stages[shape_.stage].add(now - entry.added_at);
}

std::deque<WorkQueue::Entry>::const_iterator WorkQueue::place_for(const Work& work) const {
  return std::ranges::upper_bound(waiting_, work.rank, {},
                                  [](const Entry& entry) { return entry.work.rank; });
}

const WorkQueue::Entry* WorkQueue::entry_with(std::uint64_t key) const {
  if (key == 0) return nullptr;
  const auto has_key = [key](const Entry& entry) { return entry.work.key == key; };
  if (const auto found = std::ranges::find_if(running_, has_key); found != running_.end()) return &*found;
  const auto found = std::ranges::find_if(waiting_, has_key);
  return found == waiting_.end() ? nullptr : &*found;
}

Microseconds WorkQueue::wait_behind(double size, Time now) const {
  double seconds = size * seconds_a_unit_;
  if (running_.size() == shape_.workers) {
    for (const Entry& entry : running_)
      seconds += std::max(entry.work.size * seconds_a_unit_ - Seconds(now - entry.started_at).count(), 0.0);
  }
  return std::chrono::floor<Microseconds>(Seconds(seconds / static_cast<double>(shape_.workers)));
}

Ending WorkQueue::too_late(Microseconds late_by) const {
  return {.outcome = Outcome::overloaded,
          .reason = fmt::format("too many requests are waiting {}", purpose_of(shape_.stage)),
          .retry_after = std::chrono::ceil<std::chrono::seconds>(late_by),
          .shortage = Shortage::gateway};
}

double WorkQueue::busy_seconds_at(Time now) const {
  return busy_seconds_ * std::exp(-Seconds(now - finished_at_).count() / busy_memory_seconds);
}

}  // namespace baton::http

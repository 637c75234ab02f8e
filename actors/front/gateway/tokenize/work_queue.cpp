#include "actors/front/gateway/tokenize/work_queue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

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

std::optional<Ending> WorkQueue::refusal(const Work& work, Time now, Microseconds allowed) const {
  Backlogs all = backlogs();
  const double own_places = work.share * static_cast<double>(shape_.most_waiting);
  if (waiting_.size() >= shape_.most_waiting && static_cast<double>(all[work.tenant].tasks) >= own_places) {
    return Ending{
        .outcome = Outcome::overloaded,
        .reason = fmt::format("{} requests are waiting {}", waiting_.size(), purpose_of(shape_.stage)),
        .shortage = Shortage::gateway};
  }
  double own = 0;
  for (const Entry& entry : std::ranges::subrange(waiting_.cbegin(), place_for(work)))
    own += entry.work.tenant == work.tenant ? entry.work.size : 0;
  const double ahead = work_ahead(work, own, all);
  const Microseconds wait = entry_with(work.key) != nullptr ? Microseconds(0) : wait_behind(ahead, now);
  return wait > allowed ? std::optional(too_late(wait - allowed)) : std::nullopt;
}

void WorkQueue::add(std::shared_ptr<Task> task, Work work, Time now) {
  if (entry_with(work.key) != nullptr) work.size = 0;
  clocks_[work.tenant] = std::max(clocks_[work.tenant], clock_);
  const auto place = place_for(work);
  waiting_.insert(place, {std::move(task), std::move(work), now});
}

void WorkQueue::withdraw(const Task& task) {
  std::erase_if(waiting_, [&](const Entry& entry) { return entry.task.get() == &task; });
}

std::vector<WorkQueue::Late> WorkQueue::take_late(Time now, Microseconds allowed) {
  std::vector<Late> late;
  std::deque<Entry> kept;
  const Backlogs all = backlogs();
  std::map<std::string, double> own;
  for (Entry& entry : waiting_) {
    const double ahead = work_ahead(entry.work, own[entry.work.tenant], all);
    const Microseconds to_come = entry.work.size == 0 ? Microseconds(0) : wait_behind(ahead, now);
    if (const Microseconds wait = now - entry.added_at + to_come; wait > allowed) {
      late.push_back({std::move(entry.task), too_late(wait - allowed)});
    } else {
      own[entry.work.tenant] += entry.work.size;
      kept.push_back(std::move(entry));
    }
  }
  waiting_ = std::move(kept);
  return late;
}

std::shared_ptr<Task> WorkQueue::start_next(Time now) {
  if (waiting_.empty() || running_.size() == shape_.workers) return nullptr;
  const auto clock_of = [this](const Entry& entry) { return clocks_.at(entry.work.tenant); };
  const auto next = clocks_.size() == 1 ? waiting_.begin() : std::ranges::min_element(waiting_, {}, clock_of);
  Entry& entry = running_.emplace_back(std::move(*next));
  waiting_.erase(next);
  clock_ = std::max(clock_, clock_of(entry));
  entry.charged_seconds = entry.work.size * seconds_a_unit_;
  clocks_[entry.work.tenant] += entry.charged_seconds / entry.work.weight;
  entry.started_at = now;
  return entry.task;
}

void WorkQueue::finish(const Task& task, Time now) {
  const auto found = std::ranges::find(running_, &task, [](const Entry& entry) { return entry.task.get(); });
  const double seconds = Seconds(now - found->started_at).count();
  clocks_[found->work.tenant] += (seconds - found->charged_seconds) / found->work.weight;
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

WorkQueue::Backlogs WorkQueue::backlogs() const {
  Backlogs all;
  for (const Entry& entry : waiting_) {
    Backlog& backlog = all[entry.work.tenant];
    backlog = {backlog.tasks + 1, backlog.size + entry.work.size, entry.work.weight};
  }
  return all;
}

double WorkQueue::work_ahead(const Work& work, double own, const Backlogs& backlogs) {
  double ahead = own;
  for (const auto& [tenant, backlog] : backlogs) {
    if (tenant != work.tenant) ahead += std::min(backlog.size, own * backlog.weight / work.weight);
  }
  return ahead;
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

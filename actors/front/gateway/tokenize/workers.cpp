#include "actors/front/gateway/tokenize/workers.hpp"

#include <algorithm>

#include "actors/front/gateway/http/exchange.hpp"

namespace baton::http {
namespace {

WorkQueue::Time steady_now() {
  return std::chrono::floor<Microseconds>(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace

Lane lane_for_body(std::size_t bytes) {
  if (bytes <= small_body_bytes) return Lane::short_bodies;
  return bytes <= 16 * small_body_bytes ? Lane::medium_bodies : Lane::long_bodies;
}

// The unit is a byte. A request also has a fixed cost, which is about that of 4 KiB.
Work work_for_body(std::size_t bytes) {
  return {.size = static_cast<double>(bytes) + 4096};
}

Workers::Workers(const Limits& limits, const Cluster& cluster) : limits_(limits), cluster_(cluster) {
  const std::size_t threads = limits.lane_threads;
  const WorkQueue::Shape bodies{Stage::tokenizing, threads, limits.backlog, 30e-9};
  const WorkQueue::Shape grammars{Stage::compiling, threads, limits.backlog, 0.01};
  for (const WorkQueue::Shape& shape : {bodies, bodies, bodies, bodies, grammars, grammars})
    lanes_.emplace_back(shape);
  for (LaneState& lane : lanes_) {
    for (std::size_t count = 0; count < threads; ++count)
      threads_.emplace_back([this, &lane](const std::stop_token& stop) { work(lane, stop); });
  }
}

std::optional<Ending> Workers::refusal(Lane lane, const Work& work) const {
  const WorkQueue& queue = lanes_[static_cast<std::size_t>(lane)].queue;
  const Microseconds allowed = allowed_wait(queue);
  std::unique_lock lock(mutex_);
  std::optional<Ending> refusal = queue.refusal(work, steady_now(), allowed);
  lock.unlock();
  // The admission queue may be busy for far longer than the lane is.
  if (refusal && lane < Lane::known_bodies) {
    const auto later = cluster_.likely_refusal({.name = work.tenant}, 0,
                                               fewest_tokens_in(static_cast<std::size_t>(work.size)));
    if (later) refusal->retry_after = std::max(refusal->retry_after, later->retry_after);
  }
  return refusal;
}

void Workers::submit(Lane lane, const std::shared_ptr<Task>& task, Work work) {
  if (const std::optional<Ending> ending = refusal(lane, work)) return task->refuse(*ending);
  LaneState& state = lanes_[static_cast<std::size_t>(lane)];
  {
    const std::scoped_lock lock(mutex_);
    state.queue.add(task, std::move(work), steady_now());
  }
  state.task_added.notify_one();
}

void Workers::withdraw(const Task& task) {
  const std::scoped_lock lock(mutex_);
  for (LaneState& lane : lanes_) lane.queue.withdraw(task);
}

bool Workers::has_spare_time(Lane lane) const {
  const std::scoped_lock lock(mutex_);
  return lanes_[static_cast<std::size_t>(lane)].queue.has_spare_time(steady_now());
}

void Workers::refuse_late() {
  for (LaneState& lane : lanes_) {
    const Microseconds allowed = allowed_wait(lane.queue);
    std::unique_lock lock(mutex_);
    const std::vector<WorkQueue::Late> late = lane.queue.take_late(steady_now(), allowed);
    lock.unlock();
    for (const auto& [task, ending] : late) task->refuse(ending);
  }
}

void Workers::add_load(GatewayLoad& load) const {
  const std::scoped_lock lock(mutex_);
  for (const LaneState& lane : lanes_) lane.queue.add_load(load, steady_now());
}

void Workers::work(LaneState& lane, const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    lane.task_added.wait(lock, stop, [&] { return lane.queue.has_waiting(); });
    if (stop.stop_requested()) return;
    const std::shared_ptr<Task> task = lane.queue.start_next(steady_now());
    lock.unlock();
    task->run();
    lock.lock();
    lane.queue.finish(*task, steady_now());
    lock.unlock();  // Before the task is destroyed, which can take a while.
  }
}

Microseconds Workers::allowed_wait(const WorkQueue& queue) const {
  const Microseconds own = limits_.backlog_time;
  return std::min(own, cluster_.longest_wait(queue.shape().stage).value_or(own));
}

}  // namespace baton::http

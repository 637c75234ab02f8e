// The threads that parse, tokenize and compile, in lanes. Each lane has its own queue and its own threads, so
// a task waits only for tasks of about its own cost.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "actors/front/gateway/http/settings.hpp"
#include "actors/front/gateway/tokenize/work_queue.hpp"

namespace baton::http {

// A grammar's cost cannot be told from its text. So a short one is tried in the quick lane, for a short time,
// first.
// Known bodies are large ones that mostly repeat a request that was served, as a conversation's next turn
// does.
enum class Lane : std::uint8_t {
  short_bodies,
  medium_bodies,
  long_bodies,
  known_bodies,
  quick_grammars,
  slow_grammars
};

Lane lane_for_body(std::size_t bytes);
Work work_for_body(std::size_t bytes);

// Text takes about four bytes a token.
inline int fewest_tokens_in(std::size_t bytes) {
  return static_cast<int>(std::max<std::size_t>(bytes / 8, 1));
}

// Safe from any thread. Tasks that have not started when this is destroyed never run.
class Workers {
 public:
  // Both must outlive this.
  Workers(const Limits& limits, const Cluster& cluster);

  std::optional<Ending> refusal(Lane lane, const Work& work) const;
  // Either queues the task or refuses it.
  void submit(Lane lane, const std::shared_ptr<Task>& task, Work work);
  void withdraw(const Task& task);
  bool has_spare_time(Lane lane) const;

  // Call these two several times a second.
  void refuse_late();
  void add_load(GatewayLoad& load) const;

 private:
  struct LaneState {
    explicit LaneState(const WorkQueue::Shape& shape) : queue(shape) {}

    WorkQueue queue;
    std::condition_variable_any task_added;
  };

  void work(LaneState& lane, const std::stop_token& stop);
  Microseconds allowed_wait(const WorkQueue& queue) const;

  const Limits& limits_;
  const Cluster& cluster_;
  mutable std::mutex mutex_;
  std::deque<LaneState> lanes_;  // By Lane.
  std::vector<std::jthread> threads_;
};

}  // namespace baton::http

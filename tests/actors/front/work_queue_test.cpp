#include "actors/front/gateway/tokenize/work_queue.hpp"

#include <doctest/doctest.h>

namespace baton::http {
namespace {

using namespace std::chrono_literals;

struct IdleTask final : Task {
  void run() override {}
  void refuse(const Ending&) override {}
};

std::shared_ptr<Task> add_task(WorkQueue& queue, Work work, WorkQueue::Time now) {
  auto task = std::make_shared<IdleTask>();
  queue.add(task, work, now);
  return task;
}

// It has measured that a unit of work takes a second, and one of 4 units has been running for a second at 11
// s.
WorkQueue busy_queue() {
  WorkQueue queue({.most_waiting = 3, .seconds_a_unit = 0.2});
  const auto first = add_task(queue, {.size = 10}, 0s);
  queue.start_next(0s);
  queue.finish(*first, 10s);
  add_task(queue, {.size = 4, .key = 7}, 10s);
  queue.start_next(10s);
  return queue;
}

TEST_CASE("a task is refused on arrival if the work ahead of it would take too long") {
  WorkQueue queue = busy_queue();
  CHECK_FALSE(queue.refusal({}, 11s, 3100ms));
  CHECK(queue.refusal({}, 11s, 2900ms));

  const auto waiting = add_task(queue, {.size = 5}, 11s);
  const std::optional<Ending> refusal = queue.refusal({}, 11s, 3100ms);
  REQUIRE(refusal);
  CHECK(refusal.value_or(Ending()).retry_after == 5s);
  queue.withdraw(*waiting);
  CHECK_FALSE(queue.refusal({}, 11s, 3100ms));
}

TEST_CASE("one task that was held up for an hour does not make the lane predict hours") {
  WorkQueue queue({.most_waiting = 3, .seconds_a_unit = 0.01});
  const auto held_up = add_task(queue, {}, 0s);
  queue.start_next(0s);
  queue.finish(*held_up, 1h);
  add_task(queue, {}, 1h);
  CHECK_FALSE(queue.refusal({}, 1h, 100ms));
  CHECK(queue.refusal({}, 1h, 20ms));
}

TEST_CASE("a task neither waits behind those of higher ranks, nor is refused for them") {
  WorkQueue queue({.most_waiting = 3, .seconds_a_unit = 1});
  add_task(queue, {.size = 100, .rank = 2}, 0s);
  CHECK(queue.refusal({.rank = 2}, 0s, 1s));
  CHECK_FALSE(queue.refusal({.rank = 1}, 0s, 1s));
  const auto short_one = add_task(queue, {.rank = 1}, 0s);
  CHECK(queue.start_next(0s) == short_one);
}

TEST_CASE("tasks that will find their result cached add no wait, but still count toward the limit") {
  WorkQueue queue = busy_queue();
  for (int count = 0; count < 2; ++count) add_task(queue, {.size = 4, .key = 7}, 11s);
  CHECK_FALSE(queue.refusal({}, 11s, 3100ms));
  add_task(queue, {.size = 4, .key = 7}, 11s);
  CHECK(queue.refusal({}, 11s, 1h));
}

TEST_CASE("a task is taken out as soon as it cannot start in time, which may let the next one stay") {
  WorkQueue queue = busy_queue();
  const auto early = add_task(queue, {.size = 5}, 10s);
  const auto later = add_task(queue, {.size = 5}, 12s);
  const std::vector<WorkQueue::Late> late = queue.take_late(12s, 3s);
  REQUIRE(late.size() == 1);
  CHECK(late.front().task == early);
  CHECK(queue.take_late(14s, 3s).empty());
  CHECK(queue.take_late(16s, 3s).at(0).task == later);
}

}  // namespace
}  // namespace baton::http

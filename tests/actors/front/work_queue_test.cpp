#include "actors/front/gateway/tokenize/work_queue.hpp"

#include <doctest/doctest.h>

#include <set>

#include "actors/front/gateway/http/memory_budget.hpp"

namespace baton::http {
namespace {

using namespace std::chrono_literals;

struct IdleTask final : Task {
  void run() override {}
  void refuse(const Ending&) override {}
};

std::shared_ptr<Task> add_task(WorkQueue& queue, Work work, WorkQueue::Time now) {
  auto task = std::make_shared<IdleTask>();
  queue.add(task, std::move(work), now);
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

TEST_CASE("a flooding tenant neither fills a lane nor delays another's task") {
  WorkQueue queue({.most_waiting = 4, .seconds_a_unit = 1});
  const Work flood{.tenant = "batch", .share = 0.5};
  const Work light{.tenant = "chat", .share = 0.5};
  for (int count = 0; count < 5; ++count) add_task(queue, flood, 0s);
  const auto running = queue.start_next(0s);
  CHECK(queue.refusal(flood, 0s, 1h));
  CHECK_FALSE(queue.refusal(light, 0s, 1s));
  const auto own = add_task(queue, light, 0s);
  queue.finish(*running, 1s);
  CHECK(queue.start_next(1s) == own);
}

TEST_CASE("tenants get a lane's time by their weights, however long their tasks take") {
  WorkQueue queue({.most_waiting = 1000, .seconds_a_unit = 1});
  std::set<std::shared_ptr<Task>> slow_tasks;
  for (int count = 0; count < 100; ++count) {
    slow_tasks.insert(add_task(queue, {.tenant = "slow"}, 0s));
    add_task(queue, {.tenant = "heavy", .weight = 3}, 0s);
  }
  WorkQueue::Time slow_time{};
  for (WorkQueue::Time now{}; now < 80s;) {
    const auto task = queue.start_next(now);
    slow_time += slow_tasks.contains(task) ? 5s : 0s;
    queue.finish(*task, now += slow_tasks.contains(task) ? 5s : 1s);
  }
  CHECK(slow_time == 20s);
}

TEST_CASE("a tenant beyond its share of the memory leaves some for the others") {
  constexpr std::size_t mebibyte = 1 << 20;
  const auto whole = std::make_shared<MemoryBudget>(64 * mebibyte);
  const auto budget_of_tenant = [&] {
    auto budget = std::make_shared<MemoryBudget>(whole);
    budget->set_share(0.5);
    return budget;
  };
  const auto flood = budget_of_tenant();
  std::vector<MemoryLease> leases;
  while (leases.emplace_back(flood).try_resize(4 * mebibyte, Use::large_request)) continue;
  CHECK(whole->used() == 36 * mebibyte);
  CHECK(MemoryLease(budget_of_tenant()).try_resize(12 * mebibyte, Use::large_request));
  leases.clear();
  CHECK(MemoryLease(flood).try_resize(48 * mebibyte, Use::large_request));
  CHECK(whole->used() == 0);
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

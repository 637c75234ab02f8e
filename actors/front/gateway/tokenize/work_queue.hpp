// One lane of the gateway's work: the tasks that wait for its workers, in order, and those that run.
//
// The lane learns how long a unit of work takes, and so can refuse a task at once that would wait too long.
// Tenants take turns, so that each gets the workers' time by its weight. The lane has no clock, thread or
// lock, so the simulator runs it too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "actors/front/gateway/http/cluster.hpp"

namespace baton::http {

class Task {
 public:
  virtual ~Task() = default;
  // One of these two is called, unless the task is withdrawn first.
  virtual void run() = 0;
  virtual void refuse(const Ending& ending) = 0;
};

struct Work {
  double size = 1;        // In the lane's own unit.
  std::uint64_t key = 0;  // If not 0: a task with the key of an earlier one will find its result cached.
  int rank = 0;           // A task goes ahead of those of higher ranks, within its tenant.
  std::string tenant;
  double weight = 1;
  double share = 1;  // As in Tenant.
};

inline Work for_tenant(Work work, const Tenant& tenant) {
  work.tenant = tenant.name;
  work.weight = tenant.weight;
  work.share = tenant.share;
  return work;
}

class WorkQueue {
 public:
  using Time = Microseconds;  // Since any fixed moment.

  struct Shape {
    Stage stage = Stage::tokenizing;
    std::size_t workers = 1;
    std::size_t most_waiting = 0;
    double seconds_a_unit = 0;  // A guess, until a task has been timed.
  };

  struct Late {
    std::shared_ptr<Task> task;
    Ending ending;
  };

  explicit WorkQueue(const Shape& shape) : shape_(shape), seconds_a_unit_(shape.seconds_a_unit) {}

  const Shape& shape() const { return shape_; }
  bool has_waiting() const { return !waiting_.empty(); }
  // Whether nothing waits, and the workers have lately been idle most of the time.
  bool has_spare_time(Time now) const;

  // What a task that came now would be told, if it may not wait.
  std::optional<Ending> refusal(const Work& work, Time now, Microseconds allowed) const;
  void add(std::shared_ptr<Task> task, Work work, Time now);
  // Does nothing unless the task is waiting.
  void withdraw(const Task& task);
  // Removes the tasks that can no longer start within `allowed` of their arrival.
  std::vector<Late> take_late(Time now, Microseconds allowed);

  // Null if no task waits or no worker is free.
  std::shared_ptr<Task> start_next(Time now);
  void finish(const Task& task, Time now);

  void add_load(GatewayLoad& load, Time now) const;

 private:
  struct Entry {
    std::shared_ptr<Task> task;
    Work work;
    Time added_at{};
    Time started_at{};
    double charged_seconds = 0;
  };

  // The tasks that one tenant has waiting.
  struct Backlog {
    std::size_t tasks = 0;
    double size = 0;
    double weight = 1;
  };
  using Backlogs = std::map<std::string, Backlog>;

  Backlogs backlogs() const;
  // All the work that is done before a task, if `own` of it is its own tenant's.
  static double work_ahead(const Work& work, double own, const Backlogs& backlogs);

  std::deque<Entry>::const_iterator place_for(const Work& work) const;
  const Entry* entry_with(std::uint64_t key) const;
  // The wait behind the running tasks and this much waiting work.
  Microseconds wait_behind(double size, Time now) const;
  Ending too_late(Microseconds late_by) const;
  double busy_seconds_at(Time now) const;

  Shape shape_;
  std::deque<Entry> waiting_;
  std::vector<Entry> running_;
  double seconds_a_unit_;
  double recent_seconds_ = 0;  // These two decay with each task, and their ratio is the lane's pace.
  double recent_size_ = 0;
  double busy_seconds_ = 0;  // This one decays with time.
  Time finished_at_{};
  // Each tenant's seconds so far, over its weight. The tenant with the earliest clock goes next.
  std::map<std::string, double> clocks_;
  double clock_ = 0;  // That of the last tenant to start a task, as it did.
};

}  // namespace baton::http

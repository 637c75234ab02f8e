// Stands in for the gateway's workers: the production WorkQueue, with one simulated thread behind it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "actors/front/gateway/tokenize/work_queue.hpp"
#include "actors/sim/clock.hpp"

namespace baton::sim {

// The work on one request before it is submitted.
struct Preparation final : http::Task {
  Duration takes{};
  double predicted_share = 1;  // Of that time, which the request's size foretells.
  http::Tenant tenant;
  std::function<void()> on_done;
  std::function<void(const http::Ending&)> on_refusal;
  Time queued_at{};  // By the time that its front has been running.

  void run() override { on_done(); }
  void refuse(const http::Ending& ending) override { on_refusal(ending); }
};

class Tokenizer {
 public:
  Tokenizer(Clock& clock, Process& front, http::Cluster& cluster)
      : clock_(clock), front_(front), cluster_(cluster) {}

  void submit(const std::shared_ptr<Preparation>& preparation);
  // A preparation that is running still finishes.
  void withdraw(const Preparation& preparation);
  // Of the requests that it holds now, by the time that the front has been running.
  Duration longest_stay() const { return held_.empty() ? 0s : running_time() - held_.front()->queued_at; }

 private:
  void start_next();
  void tick();
  Duration allowed_wait();
  Time running_time() const { return clock_.now() - front_.paused_for; }

  Clock& clock_;
  Process& front_;
  http::Cluster& cluster_;
  http::WorkQueue queue_{{.most_waiting = 8, .seconds_a_unit = 1}};
  std::vector<const Preparation*> held_;  // Oldest first.
  Duration longest_allowed_{};            // Since the queue was last idle.
  bool is_ticking_ = false;
};

}  // namespace baton::sim

// A WorkerJob takes one request's body through the gateway's workers, in one lane or several in turn. It
// leases the memory that parsing needs, stops when it is cancelled, and brings its result back to the I/O
// thread.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "actors/front/gateway/api/services.hpp"

namespace baton::http {

class WorkerJob : public Task, public std::enable_shared_from_this<WorkerJob> {
 public:
  // Called once on the I/O thread, unless the job is cancelled first.
  using Done = std::function<void(const std::optional<ApiError>& error)>;

  WorkerJob(Services services, Request request);

  // These three are for the I/O thread.
  void start(Done done, bool is_known = false);
  void cancel();
  Stage stage() const { return lane_ < Lane::quick_grammars ? Stage::tokenizing : Stage::compiling; }

  // Once the job is done: how long it waited for workers.
  Microseconds waited() const { return waited_; }

 protected:
  struct Next {
    Lane lane;
    Work work;
  };

  // Runs on a worker. Returns where the job goes on, or nothing if it is done. Throws ApiError.
  virtual std::optional<Next> work_in(Lane lane) = 0;

  // False once the job is cancelled. It may then end in any way.
  std::function<bool()> go_on() const {
    return [this] { return !is_cancelled_; };
  }
  // Takes the body, with a lease that covers parsing it. Throws ApiError.
  std::string take_body();
  // For a job that ends because it needs more input. start_again() then runs it anew, in the lane for the
  // whole.
  void put_back(std::string body);
  void start_again(Done done, std::size_t more_bytes);
  std::size_t held() const { return request_.lease.bytes(); }
  // Changes the job's lease. Throws ApiError if the budget has too little.
  void hold(std::size_t bytes);

  const Services services_;

 private:
  void run() final;
  void refuse(const Ending& ending) final { report(ApiError(ending)); }
  void move_to(const Next& next);
  void report(std::optional<ApiError> error);

  Request request_;
  Use use_;
  Done done_;
  std::atomic<Lane> lane_;
  std::atomic<bool> is_cancelled_ = false;
  std::chrono::steady_clock::time_point queued_at_;
  Microseconds waited_{};
};

}  // namespace baton::http

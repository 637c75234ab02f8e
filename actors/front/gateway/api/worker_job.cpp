#include "actors/front/gateway/api/worker_job.hpp"

#include <utility>

#include "actors/front/gateway/api/request.hpp"

namespace baton::http {

WorkerJob::WorkerJob(Services services, Request request)
    : services_(std::move(services)),
      request_(std::move(request)),
      use_(use_for_body(request_.body.size())),
      lane_(lane_for_body(request_.body.size())) {}

void WorkerJob::start(Done done, bool is_known) {
  done_ = std::move(done);
  move_to({is_known ? Lane::known_bodies : lane_.load(), work_for_body(request_.body.size())});
}

void WorkerJob::cancel() {
  is_cancelled_ = true;
  done_ = nullptr;
  services_.workers.withdraw(*this);
}

std::string WorkerJob::take_body() {
  hold(bytes_to_read(request_.body, services_.model.served));
  return std::move(request_.body);
}

void WorkerJob::put_back(std::string body) {
  request_.body = std::move(body);
  hold(request_.body.size());
}

// What was added has been served before, so most of the prompt is likely to be cached.
void WorkerJob::start_again(Done done, std::size_t more_bytes) {
  const std::size_t bytes = request_.body.size() + more_bytes;
  const bool is_known = bytes > small_body_bytes && more_bytes > request_.body.size();
  done_ = std::move(done);
  use_ = use_for_body(bytes);
  move_to({is_known ? Lane::known_bodies : lane_for_body(bytes), work_for_body(bytes)});
}

void WorkerJob::hold(std::size_t bytes) {
  if (!request_.lease.try_resize(bytes, use_)) throw out_of_memory(bytes, use_, *services_.budget);
}

void WorkerJob::run() {
  if (is_cancelled_) return;
  services_.spans.begin_work(stage());
  waited_ += std::chrono::floor<Microseconds>(std::chrono::steady_clock::now() - queued_at_);
  try {
    const std::optional<Next> next = work_in(lane_);
    next && !is_cancelled_ ? move_to(*next) : report(std::nullopt);
  } catch (const ApiError& error) {
    report(error);
  } catch (const std::exception& error) {
    report(ApiError(Ending{.outcome = Outcome::failed, .reason = error.what()}));
  }
}

void WorkerJob::move_to(const Next& next) {
  lane_ = next.lane;
  services_.spans.await_worker(stage());
  queued_at_ = std::chrono::steady_clock::now();
  services_.workers.submit(next.lane, shared_from_this(), for_tenant(next.work, services_.tenant));
}

void WorkerJob::report(std::optional<ApiError> error) {
  services_.spans.end_work();
  if (error) {
    std::string().swap(request_.body);
    request_.lease.resize(0);
  }
  services_.post([self = shared_from_this(), error = std::move(error)] {
    if (const Done done = std::exchange(self->done_, nullptr)) done(error);
  });
}

}  // namespace baton::http

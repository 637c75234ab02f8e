#include "actors/front/gateway/api/conversion.hpp"

#include <utility>

#include "actors/front/gateway/api/worker_job.hpp"

namespace baton::http {
namespace {

class Conversion final : public WorkerJob, public Exchange {
 public:
  Conversion(Convert convert, Services services, Request request)
      : WorkerJob(std::move(services), std::move(request)), convert_(convert) {}

  // The connection counts the response's memory from here on.
  void send(Channel& channel) {
    channel.send({}, std::exchange(response_, {}));
    hold(0);
  }

  void on_drained() override {}
  void on_hang_up() override { cancel(); }

 private:
  std::optional<Next> work_in(Lane) override {
    response_ = convert_(take_body(), {services_, go_on()});
    return std::nullopt;
  }

  Convert convert_;
  std::string response_;
};

}  // namespace

std::shared_ptr<Exchange> start_conversion(Convert convert, const Services& services, Request request,
                                           Channel& channel,
                                           std::function<void(const ApiError&)> on_refusal) {
  const auto conversion = std::make_shared<Conversion>(convert, services, std::move(request));
  conversion->start([job = conversion.get(), &channel,
                     on_refusal = std::move(on_refusal)](const std::optional<ApiError>& error) {
    if (!error) return job->send(channel);
    on_refusal(*error);
    send_error(channel, *error);
  });
  return conversion;
}

}  // namespace baton::http

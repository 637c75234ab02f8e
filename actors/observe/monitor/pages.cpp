#include "actors/observe/monitor/pages.hpp"

#include <thread>

#include "actors/observe/monitor/metrics.hpp"
#include "actors/observe/monitor/report.hpp"
#include "actors/observe/trace/timeline.hpp"

namespace baton::monitor {
namespace {

constexpr std::string_view json = "application/json";
constexpr std::string_view prometheus_text = "text/plain; version=0.0.4; charset=utf-8";
constexpr std::string_view plain_text = "text/plain; charset=utf-8";

http::Page too_busy() {
  return {503, plain_text, "Too many are asking for this page.\n"};
}

}  // namespace

Pages::Pages(Surveyor& surveyor, std::string model, std::filesystem::path traces,
             std::vector<std::string> gpu_uuids, bool has_many_gateways)
    : surveyor_(surveyor),
      model_(std::move(model)),
      traces_(std::move(traces)),
      gpu_uuids_(std::move(gpu_uuids)) {
  if (has_many_gateways) totals_.emplace();
}

void Pages::keep_history() {
  std::thread([this] {
    for (;; std::this_thread::sleep_for(History::interval)) {
      surveyor_.ask([this](const msg::Survey& survey) {
        std::ignore =
            writer_.try_run([this, survey] { history_.note(survey, std::chrono::steady_clock::now()); });
      });
    }
  }).detach();
}

http::PageSource Pages::metrics(bool with_tenants) {
  return from_survey(prometheus_text, [this, with_tenants](const msg::Survey& survey) {
    Exposition page;
    const Surveyed gateways = totals_ ? totals_->of(survey) : all_gateways(survey);
    add_metrics(page, survey, gateways);
    if (with_tenants) add_tenant_metrics(page, survey, gateways);
    add_gpu_metrics(page, gpus());
    add_sglang_metrics(page, survey, gateways, model_);
    return page.text();
  });
}

http::PageSource Pages::status() {
  return from_survey(json, [this](const msg::Survey& survey) {
    const auto now = std::chrono::steady_clock::now();
    history_.note(survey, now);
    return report_status_page(survey, history_, now);
  });
}

http::PageSource Pages::timeline(std::string id) {
  return [this, id = std::move(id)](const std::function<void(http::Page)>& send) {
    const auto find = [this, id, send] {
      try {
        send({200, json, to_json(trace::find_timeline(trace::list_segments(traces_), id))});
      } catch (const std::runtime_error& error) {
        send({404, plain_text, error.what()});
      }
    };
    if (!trace_reader_.try_run(find)) send(too_busy());
  };
}

http::Reports Pages::reports(const Deployment& deployment) {
  const auto shared = std::make_shared<const Deployment>(deployment);
  const auto page = [&](std::string_view content_type, auto write) {
    return from_survey(content_type,
                       [shared, write](const msg::Survey& survey) { return write(survey, *shared); });
  };
  return {.metrics = metrics(false),
          .server_info = page(json, report_server_info),
          .loads = page(json, report_loads),
          .loads_as_metrics = page(prometheus_text, report_loads_as_metrics),
          .admin_metrics = metrics(true)};
}

http::PageSource Pages::from_survey(std::string_view content_type,
                                    std::function<std::string(const msg::Survey&)> write) {
  return [this, content_type, write = std::move(write)](const std::function<void(http::Page)>& send) {
    const auto on_survey = [this, content_type, write, send](const msg::Survey& survey) {
      if (!writer_.try_run([=] { send({200, content_type, write(survey)}); })) send(too_busy());
    };
    if (!surveyor_.ask(on_survey)) send(too_busy());
  };
}

// Reads on another thread, so if the driver hangs, only the GPU metrics are lost.
std::vector<GpuReading> Pages::gpus() {
  if (!reading_.valid()) reading_ = std::async(std::launch::async, read_gpus, gpu_uuids_);
  const bool is_ready = reading_.wait_for(std::chrono::milliseconds(500)) == std::future_status::ready;
  return is_ready ? reading_.get() : std::vector<GpuReading>();
}

}  // namespace baton::monitor

// Makes the HTTP pages that report on the cluster: its metrics, its status and a request's timeline.
#pragma once

#include <filesystem>
#include <future>
#include <string>

#include "actors/front/gateway/http/settings.hpp"
#include "actors/front/gateway/http/worker_pool.hpp"
#include "actors/observe/monitor/gateways.hpp"
#include "actors/observe/monitor/gpu_readings.hpp"
#include "actors/observe/monitor/history.hpp"
#include "actors/observe/monitor/sglang_pages.hpp"
#include "actors/observe/monitor/surveyor.hpp"

namespace baton::monitor {

// No call blocks: the work is done on the object's own threads.
class Pages {
 public:
  Pages(Surveyor& surveyor, std::string model, std::filesystem::path traces,
        std::vector<std::string> gpu_uuids, bool has_many_gateways);

  // From now on, takes a survey every few seconds for the status page. The object must then live for good.
  void keep_history();

  http::PageSource metrics(bool with_tenants);
  http::PageSource status();
  http::PageSource timeline(std::string id);
  // The pages that the front serves.
  http::Reports reports(const Deployment& deployment);

 private:
  http::PageSource from_survey(std::string_view content_type,
                               std::function<std::string(const msg::Survey&)> write);
  std::vector<GpuReading> gpus();

  Surveyor& surveyor_;
  std::string model_;
  std::filesystem::path traces_;
  std::vector<std::string> gpu_uuids_;
  std::future<std::vector<GpuReading>> reading_;
  // Only `writer_` uses these two.
  std::optional<GatewayTotals> totals_;
  History history_;
  http::WorkerPool writer_{1, 128};
  http::WorkerPool trace_reader_{1, 4};
};

}  // namespace baton::monitor

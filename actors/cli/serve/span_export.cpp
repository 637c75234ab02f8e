#include "actors/cli/serve/span_export.hpp"

#include "actors/observe/monitor/exposition.hpp"

namespace baton::cli {
namespace {

std::string span_metrics(const otel::SpanCounts& counts) {
  monitor::Exposition page;
  page.add("baton_spans_exported_total", "Spans of this gateway that the collector took.", counts.exported);
  page.add("baton_spans_dropped_total",
           "Spans of this gateway that the collector refused, or did not take in time.", counts.dropped);
  page.add("baton_spans_waiting", "Spans of this gateway that have yet to be sent.", counts.waiting);
  return page.text();
}

}  // namespace

std::shared_ptr<otel::Exporter> start_exporter(const config::Config& config) {
  if (config.server.otlp_endpoint.empty()) return nullptr;
  otel::Environment environment = otel::read_environment();
  environment.resource.emplace("service.version", BATON_VERSION);
  if (!config.nodes.empty()) environment.resource.emplace("baton.node", config.node.name);
  return std::make_shared<otel::Exporter>(
      otel::ExportSettings{.endpoint = config.server.otlp_endpoint,
                           .sample_share = config.server.otlp_sample_share,
                           .model = config.model.name,
                           .has_tls = !config.server.tls_certificate.empty(),
                           .environment = std::move(environment)});
}

http::Reports with_span_metrics(http::Reports reports, const std::shared_ptr<otel::Exporter>& exporter) {
  if (!exporter) return reports;
  for (http::PageSource* source : {&reports.metrics, &reports.admin_metrics}) {
    *source = [others = *source, exporter](const std::function<void(http::Page)>& send) {
      others([exporter, send](http::Page page) {
        if (page.status == 200) page.body += span_metrics(exporter->counts());
        send(std::move(page));
      });
    };
  }
  return reports;
}

}  // namespace baton::cli

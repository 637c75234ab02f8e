// Starts a gateway's export of spans to an OpenTelemetry collector.
#pragma once

#include <memory>

#include "actors/front/gateway/http/settings.hpp"
#include "actors/front/gateway/otel/exporter.hpp"
#include "config/config.hpp"

namespace baton::cli {

// Null if the config names no collector.
std::shared_ptr<otel::Exporter> start_exporter(const config::Config& config);

// Adds the exporter's counts, if there is an exporter, to the metrics that its gateway serves.
http::Reports with_span_metrics(http::Reports reports, const std::shared_ptr<otel::Exporter>& exporter);

}  // namespace baton::cli

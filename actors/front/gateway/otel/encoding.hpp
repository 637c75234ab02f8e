// Turns records into spans, in the body of an OTLP request. docs/spans.md lists the names and attributes.
#pragma once

#include <random>
#include <span>
#include <string>

#include "actors/front/gateway/otel/export_settings.hpp"
#include "actors/front/gateway/otel/record.hpp"

namespace baton::otel {

// `random` gives the ids of the spans, and of the traces that begin here.
std::string encode(std::span<const Record> records, const ExportSettings& settings, std::mt19937_64& random);

}  // namespace baton::otel

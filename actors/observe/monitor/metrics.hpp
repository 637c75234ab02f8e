// Turns a survey into Prometheus metrics. An actor that did not answer gets no metric but baton_actor_up, so
// no gauge keeps showing a stale value.
#pragma once

#include <span>
#include <string>

#include "actors/observe/monitor/exposition.hpp"
#include "actors/observe/monitor/gpu_readings.hpp"
#include "messages/console.pb.h"

namespace baton::monitor {

// `gateways` is the sum of the survey's gateways.
void add_metrics(Exposition& page, const msg::Survey& survey, const msg::SurveyedActor& gateways);
void add_tenant_metrics(Exposition& page, const msg::Survey& survey, const msg::SurveyedActor& gateways);
void add_gpu_metrics(Exposition& page, std::span<const GpuReading> gpus);
// The main metrics again, under SGLang's names and labels.
void add_sglang_metrics(Exposition& page, const msg::Survey& survey, const msg::SurveyedActor& gateways,
                        const std::string& model);

}  // namespace baton::monitor

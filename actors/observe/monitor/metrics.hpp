// A survey as Prometheus metrics. An actor that did not answer has none but baton_actor_up, so no gauge goes
// on showing what a stopped loop last wrote.
#pragma once

#include <span>
#include <string>

#include "actors/observe/monitor/exposition.hpp"
#include "actors/observe/monitor/gpu_readings.hpp"
#include "messages/console.pb.h"

namespace baton::monitor {

void add_metrics(Exposition& page, const msg::Survey& survey);
void add_gpu_metrics(Exposition& page, std::span<const GpuReading> gpus);
// The main ones again, under SGLang's names and labels.
void add_sglang_metrics(Exposition& page, const msg::Survey& survey, const std::string& model);

}  // namespace baton::monitor

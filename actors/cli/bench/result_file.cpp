#include "actors/cli/bench/result_file.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace baton::bench {
namespace {

using Json = nlohmann::ordered_json;

// A run outlasts its arrivals by its last answers and retries.
constexpr double longest_run = 2 * most_seconds;

// To the microsecond.
Json time_json(std::optional<double> seconds) {
  return seconds ? Json(std::round(*seconds * 1e6) / 1e6) : Json();
}

Json text_json(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json percentiles_json(const Percentiles& times) {
  Json json;
  if (times.count == 0) return json;
  json["count"] = times.count;
  json["p50"] = time_json(times.p50);
  json["p90"] = time_json(times.p90);
  json["p99"] = time_json(times.p99);
  json["max"] = time_json(times.max);
  return json;
}

Json counts_json(const ByOutcome<int>& counts) {
  Json json;
  for (const OutcomeNames& names : outcomes) json[names.key] = counts[names.outcome];
  return json;
}

Json phase_json(const Phase& phase) {
  Json json;
  json["seconds"] = phase.seconds;
  json["rate"] = phase.rate;
  return json;
}

Json bucket_json(const LengthBucket& bucket) {
  Json json;
  json["least"] = bucket.least;
  json["most"] = bucket.most;
  json["tries"] = bucket.tries;
  json["refusals"] = bucket.refusal.count;
  json["refusal"] = percentiles_json(bucket.refusal);
  return json;
}

Json second_json(const Second& second) {
  Json json;
  json["sent"] = second.sent;
  json["open"] = second.open;
  json["ended"] = counts_json(second.ended);
  json["output_tokens"] = second.output_tokens;
  json["ttft"] = percentiles_json(second.ttft);
  return json;
}

Json try_json(const Try& record) {
  Json json;
  json["client"] = record.client;
  json["turn"] = record.turn;
  json["attempt"] = record.attempt;
  json["id"] = text_json(record.id);
  json["outcome"] = names_of(record.outcome).key;
  json["status"] = record.status == 0 ? Json() : Json(record.status);
  json["planned"] = time_json(record.planned);
  json["sent"] = time_json(record.sent);
  json["first_token"] = time_json(record.first_token);
  json["ended"] = time_json(record.ended);
  json["asked_prompt_tokens"] = record.asked_prompt_tokens;
  json["asked_output_tokens"] = record.asked_output_tokens;
  json["prompt_tokens"] = record.usage.prompt_tokens;
  json["cached_tokens"] = record.usage.cached_tokens;
  json["output_tokens"] = record.usage.output_tokens;
  json["usage_is_estimated"] = record.usage_is_estimated;
  json["finish_reason"] = text_json(record.finish_reason);
  json["retry_after"] = time_json(record.retry_after);
  json["error"] = text_json(record.error);
  return json;
}

template <typename Item>
Json list_json(const std::vector<Item>& items, Json (*item_json)(const Item&)) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(item_json(item));
  return list;
}

Json summary_json(const Summary& summary) {
  Json json;
  json["requests"] = summary.requests;
  json["tries"] = counts_json(summary.tries);
  json["prompt_tokens"] = summary.prompt_tokens;
  json["cached_tokens"] = summary.cached_tokens;
  json["output_tokens"] = summary.output_tokens;
  json["requests_per_second"] = summary.requests_per_second;
  json["prompt_tokens_per_second"] = summary.prompt_tokens_per_second;
  json["output_tokens_per_second"] = summary.output_tokens_per_second;
  json["ttft"] = percentiles_json(summary.ttft);
  json["ttft_with_retries"] = percentiles_json(summary.ttft_with_retries);
  json["inter_token"] = percentiles_json(summary.inter_token);
  json["total"] = percentiles_json(summary.total);
  json["refusal"] = percentiles_json(summary.refusal);
  json["lateness"] = percentiles_json(summary.lateness);
  json["prompt_lengths"] = list_json(summary.lengths, bucket_json);
  return json;
}

double read_time(const Json& object, const char* key, double latest) {
  const double time = object.at(key).get<double>();
  if (time < 0 || time > latest) throw std::runtime_error(fmt::format("\"{}\" is out of range", key));
  return time;
}

Outcome read_outcome(const std::string& key) {
  for (const OutcomeNames& names : outcomes) {
    if (key == names.key) return names.outcome;
  }
  throw std::runtime_error(fmt::format("\"{}\" is not an outcome", key));
}

Try read_try(const Json& json, double latest) {
  Try record{.attempt = json.at("attempt").get<int>(),
             .planned = read_time(json, "planned", latest),
             .sent = read_time(json, "sent", latest),
             .ended = read_time(json, "ended", latest),
             .outcome = read_outcome(json.at("outcome").get<std::string>()),
             .usage = {json.at("prompt_tokens").get<int>(), json.at("output_tokens").get<int>()}};
  if (!json.at("first_token").is_null()) record.first_token = read_time(json, "first_token", latest);
  return record;
}

Result read_document(const Json& json) {
  Result result{.title = json.at("title").get<std::string>(),
                .seconds = read_time(json, "seconds", longest_run)};
  for (const Json& phase : json.at("phases")) {
    result.phases.push_back({read_time(phase, "seconds", longest_run), phase.at("rate").get<double>()});
  }
  for (const Json& record : json.at("tries")) result.tries.push_back(read_try(record, result.seconds));
  return result;
}

}  // namespace

std::string result_json(const Result& result, const Summary& summary) {
  Json json;
  json["title"] = result.title;
  json["url"] = result.url;
  json["model"] = result.model;
  json["seconds"] = time_json(result.seconds);
  json["interrupted"] = result.interrupted;
  json["phases"] = list_json(result.phases, phase_json);
  json["summary"] = summary_json(summary);
  json["timeline"] = list_json(summary.timeline, second_json);
  json["tries"] = list_json(result.tries, try_json);
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Result read_result(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  try {
    return read_document(Json::parse(file));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{} is not a result of baton bench --json: {}", path, error.what()));
  }
}

}  // namespace baton::bench

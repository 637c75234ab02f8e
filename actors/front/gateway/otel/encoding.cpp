#include "actors/front/gateway/otel/encoding.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "actors/front/gateway/otel/otlp.pb.h"
#include "model/text/utf8.hpp"

namespace baton::otel {
namespace {

// OTLP's numbers.
constexpr int internal_kind = 1;
constexpr int server_kind = 2;
constexpr int error_status = 2;
constexpr std::uint32_t knows_if_parent_is_remote = 0x100;
constexpr std::uint32_t parent_is_remote = 0x200;

otlp::Value& add_attribute(auto& owner, std::string_view key) {
  otlp::Attribute& attribute = *owner.add_attributes();
  attribute.set_key(key.data(), key.size());
  return *attribute.mutable_value();
}

// An empty text is left out.
void add_text(auto& owner, std::string_view key, std::string_view text) {
  if (!text.empty()) add_attribute(owner, key).set_text(text.data(), text.size());
}

void add_integer(otlp::Span& span, std::string_view key, std::int64_t number) {
  add_attribute(span, key).set_integer(number);
}

void add_texts(otlp::Span& span, std::string_view key, const auto& texts) {
  if (texts.empty()) return;
  otlp::Values& list = *add_attribute(span, key).mutable_list();
  for (const auto& text : texts) list.add_values()->set_text(text.data(), text.size());
}

// A collector refuses a whole batch for one text that is not UTF-8, and a reason may name a file.
void add_ending(otlp::Span& span, std::string_view cause, std::string_view reason) {
  add_text(span, "baton.cause", cause);
  add_text(span, "baton.reason", model::valid_utf8(reason));
}

// Writes the spans of one record.
class SpanWriter {
 public:
  SpanWriter(const Record& record, otlp::ScopeSpans& spans, std::mt19937_64& random)
      : record_(record), spans_(spans), random_(random) {
    const std::optional<Parent>& parent = record.parent;
    trace_id_ = parent ? std::string(parent->trace_id.begin(), parent->trace_id.end()) : new_id() + new_id();
    flags_ = (parent ? parent->flags : sampled_flag | random_id_flag) | knows_if_parent_is_remote;
  }

  void write(const ExportSettings& settings) {
    otlp::Span& server = add_server_span();
    add_request(server, settings);
    add_outcome(server);
    for (const Record::Stage& stage : record_.stages) add_span(server, stage.name, stage.from, stage.to);
    for (const Record::Answer& answer : record_.answers)
      add_stages(record_.has_several_answers() ? add_answer_span(server, answer) : server, answer);
  }

 private:
  // An id of all zeros is not valid.
  std::string new_id() {
    const std::uint64_t bits = std::max<std::uint64_t>(random_(), 1);
    return {reinterpret_cast<const char*>(&bits), sizeof(bits)};
  }

  // The cluster hears of a hang-up a moment after the request has ended, so its stages are cut off there.
  std::uint64_t timestamp(Microseconds time) const {
    const auto since_1970 = (record_.began_at + std::min(time, record_.duration)).time_since_epoch();
    return std::chrono::nanoseconds(since_1970).count();
  }

  otlp::Span& add_span(std::string_view name, Microseconds from, Microseconds to) {
    otlp::Span& span = *spans_.add_spans();
    span.set_trace_id(trace_id_);
    span.set_span_id(new_id());
    span.set_trace_state(record_.trace_state);
    span.set_flags(flags_);
    span.set_name(name.data(), name.size());
    span.set_start(timestamp(from));
    span.set_end(timestamp(to));
    return span;
  }

  otlp::Span& add_span(const otlp::Span& parent, std::string_view name, Microseconds from, Microseconds to) {
    otlp::Span& span = add_span(name, from, to);
    span.set_kind(internal_kind);
    span.set_parent_span_id(parent.span_id());
    return span;
  }

  otlp::Span& add_server_span() {
    otlp::Span& span = add_span(fmt::format("{} {}", record_.method, record_.route), {}, record_.duration);
    span.set_kind(server_kind);
    if (!record_.parent) return span;
    span.set_parent_span_id(record_.parent->span_id.data(), record_.parent->span_id.size());
    span.set_flags(flags_ | parent_is_remote);
    return span;
  }

  // The path and the model are the server's own words for them, and not what the client wrote.
  void add_request(otlp::Span& span, const ExportSettings& settings) const {
    add_text(span, "http.request.method", record_.method);
    add_text(span, "http.route", record_.route);
    add_text(span, "url.scheme", settings.has_tls ? "https" : "http");
    add_text(span, "url.path", record_.route);
    add_text(span, "gen_ai.operation.name", record_.operation);
    add_text(span, "gen_ai.provider.name", "baton");
    add_text(span, "gen_ai.request.model", settings.model);
    add_text(span, "baton.request_id", record_.id);
    add_text(span, "baton.client_id", record_.client_id);
    add_text(span, "baton.tenant", record_.tenant);
  }

  void add_outcome(otlp::Span& span) const {
    if (record_.status != 0) add_integer(span, "http.response.status_code", record_.status);
    if (record_.is_failure) span.mutable_status()->set_code(error_status);
    add_text(span, "error.type", record_.error_code);
    add_ending(span, record_.cause, record_.reason);
    if (!record_.usage) return;
    const Usage& usage = *record_.usage;
    add_attribute(span, "gen_ai.request.stream").set_flag(usage.is_streamed);
    if (usage.answers > 1) add_integer(span, "gen_ai.request.choice.count", usage.answers);
    add_text(span, "gen_ai.response.id", record_.id);
    add_texts(span, "gen_ai.response.finish_reasons", usage.finish_reasons);
    add_integer(span, "gen_ai.usage.input_tokens", usage.input_tokens);
    add_integer(span, "gen_ai.usage.cache_read.input_tokens", usage.cached_tokens);
    add_integer(span, "gen_ai.usage.output_tokens", usage.output_tokens);
    std::uint32_t attempts = 0;
    for (const Record::Answer& answer : record_.answers)
      attempts = std::max(attempts, answer.timeline.attempts);
    if (attempts > 0) add_integer(span, "baton.attempts", attempts);
  }

  const otlp::Span& add_answer_span(const otlp::Span& server, const Record::Answer& answer) {
    const http::Timeline& timeline = answer.timeline;
    otlp::Span& span = add_span(server, "answer", answer.submitted, answer.submitted + timeline.duration);
    add_text(span, "baton.request_id", fmt::format("{}-{}", record_.id, answer.index));
    add_ending(span, timeline.cause, timeline.reason);
    return span;
  }

  void add_stages(const otlp::Span& parent, const Record::Answer& answer) {
    for (const http::Timeline::Stage& stage : answer.timeline.stages) {
      otlp::Span& span =
          add_span(parent, stage.name, answer.submitted + stage.from, answer.submitted + stage.to);
      if (stage.attempt > 0) add_integer(span, "baton.attempt", stage.attempt);
      add_texts(span, "baton.groups", stage.groups);
      add_text(span, "baton.after", stage.setback);
    }
  }

  const Record& record_;
  otlp::ScopeSpans& spans_;
  std::mt19937_64& random_;
  std::string trace_id_;
  std::uint32_t flags_;
};

}  // namespace

std::string encode(std::span<const Record> records, const ExportSettings& settings, std::mt19937_64& random) {
  google::protobuf::Arena arena;
  auto& request = *google::protobuf::Arena::CreateMessage<otlp::ExportRequest>(&arena);
  otlp::ResourceSpans& of_resource = *request.add_resource_spans();
  for (const auto& [key, value] : settings.environment.resource)
    add_text(*of_resource.mutable_resource(), key, value);
  otlp::ScopeSpans& spans = *of_resource.add_scope_spans();
  spans.mutable_scope()->set_name("baton");
  for (const Record& record : records) SpanWriter(record, spans, random).write(settings);
  return request.SerializeAsString();
}

}  // namespace baton::otel

#include "actors/gateway/http/completion.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <utility>

namespace baton::http {
namespace {

// How much is rendered for one client before the others get their turn.
constexpr std::size_t part_bytes = 32 << 10;

bool succeeded(const Ending& ending) {
  return ending.outcome == Outcome::end_token || ending.outcome == Outcome::length;
}

std::string_view finish_reason(const Ending& ending, const Answer& answer) {
  return ending.outcome == Outcome::end_token || answer.met_stop_string() ? "stop" : "length";
}

}  // namespace

Completion::Completion(Api api, std::string name, Services services, Channel& channel)
    : api_(api), name_(std::move(name)), services_(std::move(services)), channel_(&channel) {}

void Completion::start(Request request, WorkerPool& workers) {
  client_id_ = request.client_id;
  const auto shared = std::make_shared<Request>(std::move(request));
  if (workers.try_run([self = shared_from_this(), shared] { self->prepare(*shared); })) return;
  refuse(overloaded(fmt::format("{} requests are waiting to be tokenized.", services_.limits.backlog)));
}

void Completion::prepare(const Request& request) {
  if (abandoned_) return;
  const auto self = shared_from_this();
  try {
    if (age() > services_.limits.backlog_time)
      throw overloaded("The request waited too long to be tokenized.");
    CompletionRequest ready = read_request(api_, request.body, services_.model, services_.cluster);
    services_.post([self, ready = std::move(ready)]() mutable { self->submit(std::move(ready)); });
  } catch (const ApiError& error) {
    services_.post([self, error] { self->refuse(error); });
  } catch (const std::exception& error) {
    const ApiError failure(Ending{.outcome = Outcome::failed, .reason = error.what()});
    services_.post([self, failure] { self->refuse(failure); });
  }
}

void Completion::submit(CompletionRequest request) {
  if (channel_ == nullptr || channel_->client_left()) return;  // The connection reports the hang-up.
  Generation& generation = request.generation;
  generation.name = name_;
  generation.streamed = request.delivery.stream;
  generation.client_id = client_id_;
  if (generation.deadline) {
    *generation.deadline -= age();
    if (generation.deadline->count() <= 0) {
      refuse(ApiError({.outcome = Outcome::timed_out, .reason = "The deadline passed during tokenization."}));
      return;
    }
  }
  submitted_ = std::make_unique<Submitted>(Submitted{
      .answer = Answer(api_, request, services_.model.tokenizer),
      .writer = ResponseWriter(api_, request, services_.model),
      .streamed = request.delivery.stream,
  });
  submitted_->stream = services_.cluster.submit(std::move(generation), shared_from_this());
}

// Ends a request that never reached the cluster.
void Completion::refuse(const ApiError& error) {
  if (channel_ == nullptr) return;
  if (error.status() == 429 || error.status() >= 500) {
    log_ending(error.code() == "timed_out" ? "deadline" : error.code(),
               fmt::format("status={} reason={:?}", error.status(), std::string_view(error.what())));
  } else {  // Its message may repeat the client's text.
    log_ending("invalid",
               fmt::format("status={} code={} param={:?}", error.status(), error.code(), error.param()));
  }
  send_error(*std::exchange(channel_, nullptr), error);
}

void Completion::log_ending(std::string_view cause, std::string_view details) const {
  services_.cluster.count_turned_away(cause);
  const std::string client = client_id_.empty() ? "" : fmt::format(" client_id={:?}", client_id_);
  spdlog::info("request {} ended: cause={} {}{}", name_, cause, details, client);
}

std::chrono::milliseconds Completion::age() const {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - arrival_);
}

void Completion::on_hang_up() {
  if (std::exchange(channel_, nullptr) == nullptr) return;
  abandoned_ = true;
  if (!submitted_) {
    log_ending("hang_up", "submitted=false");
  } else if (!submitted_->ending) {
    services_.cluster.cancel(submitted_->stream, CancelCause::hang_up);
  }
}

void Completion::on_drained() {
  if (submitted_) respond(*submitted_);
}

void Completion::on_cached(int tokens) {
  services_.post([self = shared_from_this(), tokens] { self->submitted_->writer.set_cached_tokens(tokens); });
}

void Completion::on_tokens(std::vector<model::SampledToken> tokens) {
  services_.post([self = shared_from_this(), tokens = std::move(tokens)]() mutable {
    self->add_tokens(*self->submitted_, std::move(tokens));
  });
}

void Completion::on_ending(Ending ending) {
  services_.post(
      [self = shared_from_this(), ending = std::move(ending)] { self->end(*self->submitted_, ending); });
}

void Completion::add_tokens(Submitted& state, std::vector<model::SampledToken> tokens) {
  if (channel_ == nullptr || state.ending) return;
  for (model::SampledToken& token : tokens) {
    state.answer.add(std::move(token));
    if (state.answer.met_stop_string()) {
      services_.cluster.cancel(state.stream, CancelCause::stop_string);
      end(state, {.outcome = Outcome::end_token});
      return;
    }
  }
  respond(state);
}

void Completion::end(Submitted& state, Ending ending) {
  if (channel_ == nullptr || state.ending) return;
  if (succeeded(ending)) state.answer.finish();
  state.ending = std::move(ending);
  respond(state);
}

// Sends what there is to send, if the socket has taken what came before.
void Completion::respond(Submitted& state) {
  if (channel_ == nullptr || !channel_->drained()) return;
  if (state.streamed && state.answer.token_count() > 0) {
    send_events(state);
  } else if (!state.ending) {
    return;
  } else if (!succeeded(*state.ending)) {
    send_error(*std::exchange(channel_, nullptr), ApiError(*state.ending));
  } else if (state.streamed) {
    send_events(state);
  } else {
    send_object(state, finish_reason(*state.ending, state.answer));
  }
}

void Completion::send_events(Submitted& state) {
  // The second header keeps nginx from holding events back.
  static const ResponseHead head = {
      .content_type = "text/event-stream; charset=utf-8",
      .further_headers = "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n"};
  Answer& answer = state.answer;
  std::string part;
  while (!answer.backlog().empty() && part.size() < part_bytes)
    state.writer.write_event(part, answer.take_piece());
  if (!answer.backlog().empty() || !state.ending) {
    send_part(state, head, part, false);
    return;
  }
  if (succeeded(*state.ending)) {
    state.writer.write_last_events(part, answer, finish_reason(*state.ending, answer));
  } else {
    ResponseWriter::write_error_event(part, ApiError(*state.ending));
  }
  send_part(state, head, part, true);
}

void Completion::send_object(Submitted& state, std::string_view finish_reason) {
  std::string part;
  const bool complete = state.writer.write_object(part, state.answer, finish_reason, part_bytes);
  if (complete && !state.head_sent) {
    std::exchange(channel_, nullptr)->send({}, part);
  } else {
    send_part(state, {}, part, complete);
  }
}

void Completion::send_part(Submitted& state, const ResponseHead& head, std::string_view part, bool last) {
  if (!std::exchange(state.head_sent, true)) channel_->begin(head);
  channel_->send_part(part, last);
  if (last) channel_ = nullptr;
}

}  // namespace baton::http

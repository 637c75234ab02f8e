#include "actors/front/gateway/open_request.hpp"

#include <fmt/format.h>

#include "actors/protocol/addresses.hpp"
#include "actors/protocol/ending.hpp"
#include "messages/content.hpp"

namespace baton::actors {
namespace {

void note_start(msg::OpenRequest& open, Time now) {
  if (!open.has_started_at()) open.set_started_at(now.count());
  open.set_was_admitted(true);
  open.clear_stalled_since();
}

// A resumed answer's tokens are computed as a part of its prompt, but the client's usage counts the prompt
// alone.
void keep_to_prompt(msg::CacheHits& hits, int prompt_tokens) {
  hits.set_prompt(prompt_tokens);
  hits.set_device(std::min(hits.device(), prompt_tokens));
  hits.set_host(std::min(hits.host(), prompt_tokens - hits.device()));
  hits.set_storage(std::min(hits.storage(), prompt_tokens - hits.device() - hits.host()));
}

}  // namespace

msg::Submit next_submission(msg::OpenRequest& open, Time now) {
  msg::Submit& request = *open.mutable_request();
  request.set_round(request.round() + 1);
  open.set_submitted_round(request.round());
  open.clear_room();
  msg::Submit submit = request;
  submit.set_waited(request.waited() + now.count() - open.arrived_at());
  submit.set_has_started(open.has_started_at());
  submit.set_attempts(open.was_admitted() ? std::max(open.attempts(), 1U) : 0);
  open.set_attempts(submit.attempts() + 1);
  return submit;
}

msg::Recalled recall(msg::OpenRequest& open) {
  msg::Submit& request = *open.mutable_request();
  request.set_round(request.round() + 1);
  msg::Recalled recalled;
  recalled.set_request(request.request());
  recalled.set_round(request.round());
  *recalled.mutable_emitted() = request.emitted();
  recalled.set_keys(request.keys());
  return recalled;
}

void note_progress(msg::OpenRequest& open, const msg::Progress& progress, Time now) {
  open.set_room(progress.room());
  open.set_attempts(std::max(open.attempts(), progress.attempt()));
  if (progress.stage() == msg::STAGE_PREFILLING) note_start(open, now);
  if (progress.groups().empty()) {
    open.clear_groups();
  } else if (open.groups().empty()) {
    open.set_was_admitted(true);
    *open.mutable_groups() = progress.groups();
    open.set_numerics_id(progress.numerics_id());
  }
}

bool is_next(const msg::OpenRequest& open, const msg::Token& token) {
  return token.attempt().number() == open.request().round() &&
         token.position() == open.request().emitted().count();
}

void take(msg::OpenRequest& open, msg::Token& token, Time now) {
  note_start(open, now);
  if (!open.has_first_token_at()) open.set_first_token_at(now.count());
  msg::append(*open.mutable_request()->mutable_emitted(), token.token());
  open.mutable_request()->mutable_keys()->append(token.page_key());
  open.set_digest(open.digest() + token.fingerprint());
  if (!token.has_hits()) return;
  if (!open.has_cached_tokens()) {
    keep_to_prompt(*token.mutable_hits(), open.request().prompt().count());
    return open.set_cached_tokens(cached_tokens_in(token.hits()));
  }
  open.set_recomputed_tokens(open.recomputed_tokens() + token.hits().prompt() -
                             cached_tokens_in(token.hits()));
  token.clear_hits();
}

std::optional<msg::Answered> answer_of(msg::OpenRequest open) {
  msg::Submit& request = *open.mutable_request();
  if (request.round() > 1 || open.numerics_id().empty()) return std::nullopt;
  msg::Answered answered;
  request.set_max_new_tokens(request.emitted().count());
  request.clear_emitted();
  request.clear_is_traced();
  *answered.mutable_request() = std::move(request);
  answered.set_digest(open.digest());
  *answered.mutable_groups() = open.groups();
  if (answered.request().max_new_tokens() == 1 && open.groups_size() > 1)
    answered.mutable_groups()->RemoveLast();  // Decode had no part in it.
  answered.set_numerics_id(open.numerics_id());
  return answered;
}

// Times count from the request's last byte.
std::string ending_line(const msg::OpenRequest& open, const msg::Ending& ending, Time now) {
  const msg::Submit& request = open.request();
  const auto milliseconds_until = [&](std::int64_t time) {
    return (time - open.arrived_at() + request.age()) / 1000;
  };
  std::string line = fmt::format("request {} ended: cause={} prompt_tokens={} output_tokens={} attempts={}",
                                 request.name(), cause_name(ending.cause()), request.prompt().count(),
                                 request.emitted().count(), open.attempts());
  if (request.has_tenant()) line += " tenant=" + request.tenant().name();
  if (open.has_started_at()) line += fmt::format(" wait_ms={}", milliseconds_until(open.started_at()));
  if (open.has_first_token_at())
    line += fmt::format(" ttft_ms={}", milliseconds_until(open.first_token_at()));
  line += fmt::format(" total_ms={}", milliseconds_until(now.count()));
  if (open.cached_tokens() > 0) line += fmt::format(" cached_tokens={}", open.cached_tokens());
  if (open.resumed_tokens() > 0) line += fmt::format(" resumed_tokens={}", open.resumed_tokens());
  if (open.recomputed_tokens() > 0) line += fmt::format(" recomputed_tokens={}", open.recomputed_tokens());
  if (!ending.reason().empty()) line += fmt::format(" reason=\"{}\"", ending.reason());
  if (!request.client_id().empty()) line += fmt::format(" client_id={:?}", request.client_id());
  return line;
}

}  // namespace baton::actors

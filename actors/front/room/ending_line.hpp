// The line that the log gets when a request ends. docs/operations.md describes its fields.
#pragma once

#include <fmt/format.h>

#include <string>

#include "actors/protocol/ending.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

// Times count from the request's last byte.
inline std::string ending_line(const msg::RoomState& room, const msg::Ending& ending, Time now) {
  const auto milliseconds_until = [&](std::int64_t time) {
    return (time - room.arrived_at() + room.request().age()) / 1000;
  };
  std::string line =
      fmt::format("request {} ended: cause={} prompt_tokens={} output_tokens={} attempts={}",
                  room.request().name(), cause_name(ending.cause()), room.request().prompt().count(),
                  room.emitted().count(), room.attempt().number());
  if (room.has_started_at()) line += fmt::format(" wait_ms={}", milliseconds_until(room.started_at()));
  if (room.has_first_token_at())
    line += fmt::format(" ttft_ms={}", milliseconds_until(room.first_token_at()));
  line += fmt::format(" total_ms={}", milliseconds_until(now.count()));
  if (room.cached_tokens() > 0) line += fmt::format(" cached_tokens={}", room.cached_tokens());
  if (room.recomputed_tokens() > 0) line += fmt::format(" recomputed_tokens={}", room.recomputed_tokens());
  if (!ending.reason().empty()) line += fmt::format(" reason=\"{}\"", ending.reason());
  if (!room.request().client_id().empty()) line += fmt::format(" client_id={:?}", room.request().client_id());
  return line;
}

}  // namespace baton::actors

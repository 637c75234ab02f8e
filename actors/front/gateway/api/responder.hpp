// Sends a batch's answers to its client, as fast as the client takes them.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <set>
#include <string>

#include "actors/front/gateway/api/batch.hpp"
#include "actors/front/gateway/api/event_ids.hpp"
#include "actors/front/gateway/api/writer.hpp"
#include "actors/front/gateway/http/exchange.hpp"

namespace baton::http {

// A stream's tokens are rendered only when the socket has taken the earlier tokens, so a slow client costs
// little memory. Each turn is short, so a long answer holds up no other client.
class Responder {
 public:
  enum class Next : std::uint8_t { wait, another_turn, done };

  // `ids` is for a resumable stream.
  Responder(Batch& batch, std::unique_ptr<Writer> writer, bool is_streamed, std::optional<EventIds> ids);

  bool is_streamed() const { return is_streamed_; }
  bool is_committed() const { return is_committed_; }
  // Notes that this answer has grown or finished.
  void note(std::size_t index);
  Next take_turn(Channel& channel);
  // For a batch that has failed: the client gets the error next, without the tokens that are still waiting.
  void skip_the_rest() {
    with_news_.clear();
    skips_ = true;
  }
  // The memory of what the writer keeps for later events, or for the document.
  std::size_t rendered_bytes() const { return rendered_bytes_; }
  // Sends an SSE comment if a stream has been silent for `interval`. The HTTP status is then 200, whatever
  // follows.
  void keep_alive(Channel& channel, std::chrono::milliseconds interval);

 private:
  void render(std::string& events);
  void render_next(std::size_t index, std::string& events);
  void write_event(std::string& events, std::size_t index, bool is_new);
  void write_last_events(std::string& events);
  Next go_on_streaming(Channel& channel);
  void send_events(Channel& channel, std::string_view events, bool are_last);

  Batch& batch_;
  std::unique_ptr<Writer> writer_;
  bool is_streamed_;
  std::optional<EventIds> ids_;
  std::set<std::size_t> with_news_;
  std::set<std::size_t> open_;
  bool is_committed_ = false;  // The status is fixed at 200.
  bool skips_ = false;
  std::size_t rendered_bytes_ = 0;
  bool has_sent_head_ = false;
  std::chrono::steady_clock::time_point last_sent_ = std::chrono::steady_clock::now();
};

}  // namespace baton::http

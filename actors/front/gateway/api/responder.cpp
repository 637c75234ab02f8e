#include "actors/front/gateway/api/responder.hpp"

#include <utility>

namespace baton::http {
namespace {

// How much is rendered for one client before the others get their turn.
constexpr int turn_pieces = 64;
constexpr std::size_t turn_bytes = 32 << 10;

}  // namespace

Responder::Responder(Batch& batch, std::unique_ptr<Writer> writer, bool is_streamed,
                     std::optional<EventIds> ids)
    : batch_(batch), writer_(std::move(writer)), is_streamed_(is_streamed), ids_(std::move(ids)) {
  while (open_.size() < batch.answers().size()) open_.insert(open_.size());
}

void Responder::note(std::size_t index) {
  const Answer& answer = batch_.answers()[index];
  if (skips_ || !open_.contains(index) || (!answer.has_begun() && !answer.finished())) return;
  with_news_.insert(index);
  is_committed_ = is_streamed_;
}

Responder::Next Responder::take_turn(Channel& channel) {
  if (!channel.drained()) return Next::wait;
  if (is_committed_) return go_on_streaming(channel);
  if (batch_.failure()) {
    send_error(channel, ApiError(*batch_.failure()));
    return Next::done;
  }
  std::string document;
  render(document);
  if (!open_.empty()) return with_news_.empty() ? Next::wait : Next::another_turn;
  writer_->write_document(document);
  channel.send({}, document);
  return Next::done;
}

Responder::Next Responder::go_on_streaming(Channel& channel) {
  std::string events;
  render(events);
  const bool has_failed = batch_.failure() && with_news_.empty();
  if (has_failed) writer_->write_failure(events, ApiError(*batch_.failure()));
  if (open_.empty() && !has_failed) write_last_events(events);
  send_events(channel, events, has_failed || open_.empty());
  if (has_failed || open_.empty()) return Next::done;
  return channel.drained() && !with_news_.empty() ? Next::another_turn : Next::wait;
}

void Responder::render(std::string& events) {
  for (int pieces = 0; pieces < turn_pieces && events.size() < turn_bytes && !with_news_.empty(); ++pieces) {
    const std::size_t index = *with_news_.begin();
    rendered_bytes_ -= writer_->kept_bytes(index);
    render_next(index, events);
    rendered_bytes_ += writer_->kept_bytes(index);
    if (!ids_ || !ids_->has_diverged()) continue;
    batch_.fail(divergence("the tokens that were sent came out differently when they were computed again"),
                CancelCause::aborted);
    skip_the_rest();
  }
}

void Responder::render_next(std::size_t index, std::string& events) {
  const Answer& answer = batch_.answers()[index];
  if (answer.has_piece()) {
    const Piece piece = batch_.take_piece(index);
    writer_->add(index, piece);
    if (is_streamed_ && !piece.is_prompt)
      write_event(events, index, !ids_ || ids_->add_token(index, piece.sampled.token));
    if (answer.has_piece()) return;
  }
  with_news_.erase(index);
  if (!answer.finished()) return;
  open_.erase(index);
  writer_->close(index);
  if (is_streamed_)
    write_event(events, index, !ids_ || ids_->close(index, answer.finished() == Finish::abort));
}

void Responder::write_event(std::string& events, std::size_t index, bool is_new) {
  if (!ids_) return writer_->write_event(events, index);
  const bool is_partly_new = !is_new && ids_->lacks_some_of_last(index);
  if ((!is_new && !is_partly_new) || ids_->has_diverged()) return writer_->skip_event(index);
  std::string rendered;
  writer_->write_event(rendered, index);
  ids_->write(events, rendered, index, batch_.answers()[index].group(), is_partly_new);
}

void Responder::write_last_events(std::string& events) {
  if (!ids_) return writer_->write_last_events(events);
  std::string last;
  writer_->write_last_events(last);
  ids_->write_last(events, last);
}

void Responder::keep_alive(Channel& channel, std::chrono::milliseconds interval) {
  if (!is_streamed_ || !channel.drained() || std::chrono::steady_clock::now() < last_sent_ + interval) return;
  is_committed_ = true;
  send_events(channel, ": keep-alive\n\n", false);
}

void Responder::send_events(Channel& channel, std::string_view events, bool are_last) {
  // The second header keeps nginx from holding events back.
  static const ResponseHead head = {
      .content_type = "text/event-stream; charset=utf-8",
      .further_headers = "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n"};
  if (!std::exchange(has_sent_head_, true)) channel.begin(head);
  if (!events.empty()) last_sent_ = std::chrono::steady_clock::now();
  channel.send_part(events, are_last);
}

}  // namespace baton::http

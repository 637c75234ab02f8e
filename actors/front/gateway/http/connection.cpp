#include "actors/front/gateway/http/connection.hpp"

#include <fmt/format.h>

#include <iterator>
#include <utility>

#include "actors/front/gateway/http/target.hpp"

namespace baton::http {
namespace {

using Clock = std::chrono::steady_clock;

// Closing a socket with unread input resets it, and the client may then lose the response. So input is
// thrown away until the client closes, or has sent nothing for this long.
constexpr std::chrono::seconds linger_time(2);
// The same for a client that still has a large body to send, and may be busy sending many.
constexpr std::chrono::seconds upload_linger_time(10);
// The limit on requests that are sent before the current response is done. If a client sends more, its
// connection is closed after the response in progress, which tells the client to send those requests again.
constexpr std::size_t max_pipelined_bytes = 1 << 20;
// How long a connection that is turned away has for its handshake and its header.
constexpr std::chrono::milliseconds turned_away_time(2000);
// An output buffer that is larger than this is freed once it has been sent.
constexpr std::size_t kept_buffer_bytes = 4 << 10;
constexpr std::size_t longest_kept_target = 128;

}  // namespace

Connection::Connection(Socket socket, const Owner& owner)
    : socket_(std::move(socket), *this, owner.tls.get(), owner.budget),
      owner_(owner),
      began_at_(Clock::now()),
      linger_(linger_time),
      buffers_(owner.budget),
      reader_(owner.limits, owner.budget) {
  count_buffers();
}

void Connection::serve() {
  enter(Phase::idle, owner_.limits.idle_time);
  socket_.receive();
}

void Connection::turn_away(const ApiError& error) {
  refusal_ = std::make_unique<ApiError>(error);
  enter(Phase::header, turned_away_time);
  socket_.receive();
}

void Connection::enter(Phase phase, std::chrono::milliseconds time_allowed) {
  phase_ = phase;
  deadline_ = Clock::now() + time_allowed;
}

void Connection::tick(Clock::time_point now) {
  if (exchange_) exchange_->on_tick();
  if (hoards_memory(now)) return close();
  if (socket_.awaits_handshake()) {
    if (now >= (refusal_ ? deadline_ : began_at_ + owner_.limits.header_time)) close();
    return;
  }
  if (now < deadline_ || (responding() && drained())) return;  // The cluster bounds its own waits.
  if (phase_ != Phase::header && phase_ != Phase::body) {
    close();
    return;
  }
  if (refusal_) return refuse(*refusal_);
  const bool header = phase_ == Phase::header;
  const auto limit = header ? owner_.limits.header_time : owner_.limits.body_time;
  refuse({408, "request_timeout",
          fmt::format("The request's {} took more than {} ms to arrive.", header ? "header" : "body",
                      limit.count())});
}

std::optional<Microseconds> Connection::reading_for(Clock::time_point now) const {
  if (refusal_ || (phase_ != Phase::header && phase_ != Phase::body)) return std::nullopt;
  return std::chrono::floor<Microseconds>(now - began_at_);
}

// A client may read a large response as slowly as it likes, but not while other requests are refused for its
// memory.
bool Connection::hoards_memory(Clock::time_point now) const {
  return response_complete_ && buffers_.bytes() > owner_.limits.unsent_bytes &&
         now - began_at_ > owner_.limits.pause_time && !owner_.budget->has(0, Use::large_request);
}

void Connection::count_buffers() {
  buffers_.resize(sizeof(*this) + reader_.buffer_bytes() + sending_.capacity() + queued_.capacity());
}

void Connection::close() {
  if (phase_ == Phase::closed) return;
  if (phase_ == Phase::idle) socket_.end_output();
  phase_ = Phase::closed;
  socket_.close();
  reader_.discard();
  if (const auto exchange = std::exchange(exchange_, nullptr)) exchange->on_hang_up();
  owner_.on_close(*this);
}

void Connection::on_discarded() {
  deadline_ = std::min(Clock::now() + linger_,
                       began_at_ + std::max<Clock::duration>(owner_.limits.body_time, linger_time));
}

ErrorShape Connection::error_shape() const {
  return path_of(target_).starts_with("/v1/messages") ? ErrorShape::anthropic : ErrorShape::openai;
}

void Connection::on_received(std::string_view bytes) {
  if (responding()) {
    const std::size_t ahead = reader_.unread_bytes() + bytes.size();
    if (ahead > max_pipelined_bytes || !owner_.budget->has(ahead, use_for_body(ahead)))
      framing_.keep_alive = false;
    if (!framing_.keep_alive) return;
  }
  reader_.append(bytes);
  if (!responding()) read_request();
  count_buffers();
}

void Connection::read_request() {
  using Progress = RequestReader::Progress;
  Progress progress = Progress::nothing;
  if (phase_ == Phase::idle) began_at_ = Clock::now();
  try {
    progress = reader_.read();
    const bool has_new_head = progress >= Progress::in_body && phase_ != Phase::body;
    if (has_new_head) screen();
  } catch (const ApiError& error) {
    refuse(error);
    return;
  }
  if (progress == Progress::in_header && phase_ != Phase::header) {
    enter(Phase::header, owner_.limits.header_time);
  } else if (progress == Progress::in_body && phase_ != Phase::body) {
    enter(Phase::body, owner_.limits.body_time);
    if (reader_.framing().expects_continue) queued_ += "HTTP/1.1 100 Continue\r\n\r\n";
    flush();
  } else if (progress == Progress::complete) {
    is_preflight() ? answer_preflight() : dispatch();
  }
}

void Connection::screen() {
  if (socket_.lacks_tls())
    throw ApiError(400, "tls_required",
                   "This port speaks TLS, and the request came as plain HTTP. Use https://.");
  if (owner_.cors) owner_.cors->screen(reader_.browser_head());
  if (is_preflight()) return;  // A browser sends no key with it.
  if (refusal_) throw ApiError(*refusal_);
  if (!owner_.handlers.screen) return;
  Screened screened = owner_.handlers.screen(reader_.head());
  if (screened.seat) seat_ = std::move(screened.seat);
  reader_.set_caller(std::move(screened.caller));
}

void Connection::dispatch() {
  begin_response(reader_.framing());
  exchange_ = owner_.handlers.handle(reader_.take(), *this);
}

void Connection::answer_preflight() {
  begin_response(reader_.framing());
  if (refusal_) framing_.keep_alive = false;
  reader_.take();
  send({.content_type = "text/plain"}, {});
}

// After an error, the start of the next request cannot be found in the input, so the connection closes.
void Connection::refuse(const ApiError& error) {
  if (owner_.handlers.on_refusal) owner_.handlers.on_refusal(reader_.head(), error);
  if (reader_.head().content_length > small_body_bytes) linger_ = upload_linger_time;
  begin_response({.keep_alive = false});
  reader_.discard();
  send_error(*this, error);
}

void Connection::begin_response(const Framing& framing) {
  enter(Phase::responding, owner_.limits.stall_time);
  framing_ = framing;
  RequestHead head = reader_.head();
  client_id_ = std::move(head.client_id);
  target_ = head.target.substr(0, longest_kept_target);
  if (owner_.cors) cors_headers_ = owner_.cors->headers_for(reader_.browser_head());
}

void Connection::queue_head(const ResponseHead& head, std::string_view length_header) {
  if (owner_.handlers.on_response) owner_.handlers.on_response(target_, head.status);
  fmt::format_to(std::back_inserter(queued_), "HTTP/1.{} {} {}\r\nContent-Type: {}\r\nConnection: {}\r\n{}{}",
                 framing_.http_1_0 ? 0 : 1, head.status, reason_phrase(head.status), head.content_type,
                 framing_.keep_alive ? "keep-alive" : "close", length_header, head.further_headers);
  queued_ += std::exchange(cors_headers_, {});
  if (!client_id_.empty()) queued_ += "X-Request-ID: " + client_id_ + "\r\n";
  queued_ += "\r\n";
}

void Connection::send(const ResponseHead& head, std::string_view body) {
  queue_head(head, fmt::format("Content-Length: {}\r\n", body.size()));
  if (!framing_.head_only) queued_ += body;
  response_complete_ = true;
  began_at_ = Clock::now();
  flush();
}

void Connection::begin(const ResponseHead& head) {
  if (framing_.http_1_0) framing_.keep_alive = false;  // HTTP/1.0 has no chunks, so closing marks the end.
  queue_head(head, framing_.http_1_0 ? "" : "Transfer-Encoding: chunked\r\n");
}

void Connection::send_part(std::string_view part, bool last) {
  if (framing_.http_1_0) {
    queued_ += part;
  } else {
    if (!part.empty()) fmt::format_to(std::back_inserter(queued_), "{:x}\r\n{}\r\n", part.size(), part);
    if (last) queued_ += "0\r\n\r\n";
  }
  response_complete_ = last;
  if (last) began_at_ = Clock::now();
  flush();
}

void Connection::flush() {
  count_buffers();
  if (!drained() || queued_.empty()) return;
  sending_.swap(queued_);
  transmit();
}

void Connection::transmit() {
  if (responding()) enter(Phase::responding, owner_.limits.stall_time);
  socket_.transmit(std::string_view(sending_).substr(sent_));
}

void Connection::on_transmitted(std::size_t bytes) {
  sent_ += bytes;
  if (sent_ < sending_.size()) {
    transmit();
    return;
  }
  sent_ = 0;
  sending_.clear();
  if (sending_.capacity() > kept_buffer_bytes) sending_.shrink_to_fit();
  count_buffers();
  if (!queued_.empty()) {
    flush();
  } else if (response_complete_) {
    end_response();
  } else if (exchange_) {
    exchange_->on_drained();
  }
}

void Connection::end_response() {
  response_complete_ = false;
  exchange_.reset();
  if (framing_.keep_alive) {
    enter(Phase::idle, owner_.limits.idle_time);
    read_request();
    return;
  }
  enter(Phase::lingering, linger_);
  began_at_ = Clock::now();
  reader_.discard();
  count_buffers();
  socket_.end_output();
}

}  // namespace baton::http

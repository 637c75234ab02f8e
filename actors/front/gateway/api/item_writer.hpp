// The base of the writers for /v1/responses and /v1/messages. Both APIs report a reply as a list of items
// (Anthropic's blocks), each of which opens, grows and closes before the next one opens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/api/writer.hpp"

namespace baton::http {

struct Item {
  enum class Kind : std::uint8_t { reasoning, text, call };

  Kind kind = Kind::text;
  std::string name;      // Of a call's tool.
  std::string text;      // For a call: its arguments.
  std::string logprobs;  // Of a text, if they were asked for: JSON list items, without the brackets.
  bool is_whole = true;  // False if it was cut short, or is a call whose arguments are no JSON object.
};

// These APIs have one answer to a request.
class ItemWriter : public Writer {
 public:
  void add(std::size_t index, const Piece& piece) final;
  void close(std::size_t index) final;
  std::size_t kept_bytes(std::size_t) const final { return item_bytes_ + logprobs_.size() + events_.size(); }
  void write_event(std::string& out, std::size_t) final { out += std::exchange(events_, {}); }
  void write_last_events(std::string&) const final {}
  void write_failure(std::string& out, const ApiError& error) final;

 protected:
  explicit ItemWriter(const Subject& subject) : subject_(subject), answer_(subject.answers.front()) {}

  // These give the events of a stream, and are not called for an answer that is not streamed.
  virtual void on_start() = 0;
  virtual void on_open(std::size_t item) = 0;
  virtual void on_delta(std::size_t item, std::string_view text, std::string_view logprobs) = 0;
  virtual void on_close(std::size_t item) = 0;
  virtual void on_end() = 0;
  virtual void on_failure(const ApiError& error) = 0;

  // `members` follow the type in the event's JSON object, each with a comma before it.
  void add_event(std::string_view type, std::string_view members);

  // Once the answer is closed: whether it has calls, and one of them was cut short or is malformed.
  bool has_broken_call() const { return !items_of_calls_.empty() && !answer_.has_whole_calls(); }

  const Subject subject_;
  const Answer& answer_;
  std::vector<Item> items_;
  int reasoning_tokens_ = 0;

 private:
  void start();
  void add_parts(const Piece& piece);
  void add_text(Item::Kind kind, std::string_view text);
  void open_item(Item::Kind kind, const std::string& name = {});
  void extend(std::size_t item, std::string_view text);
  void close_item(bool is_cut);

  const bool is_streamed_ = subject_.request.delivery.stream;
  bool has_started_ = false;
  std::vector<std::size_t> items_of_calls_;
  std::size_t item_bytes_ = 0;
  std::string logprobs_;  // Of the tokens whose text is still held back.
  std::string events_;    // That have not been written.
};

}  // namespace baton::http

#include "actors/front/gateway/api/item_writer.hpp"

#include <fmt/format.h>

#include <iterator>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/api/logprobs.hpp"

namespace baton::http {

void ItemWriter::add(std::size_t, const Piece& piece) {
  start();
  if (piece.is_reasoning) {
    reasoning_tokens_ += 1;
  } else if (answer_.question().options->generation.sampling.top_logprobs) {
    append_item(logprobs_, chat_logprob(piece.sampled, subject_.model.tokenizer));
  }
  add_parts(piece);
}

// Clients take the first item for granted, so an empty reply is one empty text.
void ItemWriter::close(std::size_t) {
  start();
  add_parts(answer_.tail());
  if (items_.empty() && answer_.question().max_new_tokens > 0) open_item(Item::Kind::text);
  close_item(/*is_cut=*/answer_.finished() != Finish::stop);
  if (is_streamed_) on_end();
}

void ItemWriter::write_failure(std::string& out, const ApiError& error) {
  start();
  if (!items_.empty()) items_.back().is_whole = false;
  on_failure(error);
  write_event(out, 0);
}

void ItemWriter::add_event(std::string_view type, std::string_view members) {
  fmt::format_to(std::back_inserter(events_), "event: {0}\ndata: {{\"type\":\"{0}\"{1}}}\n\n", type, members);
}

void ItemWriter::start() {
  if (!std::exchange(has_started_, true) && is_streamed_) on_start();
}

// One token may end a call, and go on with text or with the next call.
void ItemWriter::add_parts(const Piece& piece) {
  auto call = piece.calls.begin();
  for (; call != piece.calls.end() && call->name.empty(); ++call)
    extend(items_of_calls_.back(), call->arguments);
  add_text(subject_.request.delivery.separates_reasoning ? Item::Kind::reasoning : Item::Kind::text,
           piece.reasoning);
  add_text(Item::Kind::text, piece.text);
  for (; call != piece.calls.end(); ++call) {
    if (!call->name.empty()) {
      open_item(Item::Kind::call, call->name);
      items_of_calls_.push_back(items_.size() - 1);
    }
    extend(items_of_calls_.back(), call->arguments);
  }
}

void ItemWriter::add_text(Item::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (items_.empty() || items_.back().kind != kind) open_item(kind);
  extend(items_.size() - 1, text);
}

void ItemWriter::open_item(Item::Kind kind, const std::string& name) {
  close_item(/*is_cut=*/false);
  items_.push_back({.kind = kind, .name = name});
  // As JSON, an item also has ids, a type and a status.
  item_bytes_ += 2 * sizeof(Item) + name.size();
  if (is_streamed_) on_open(items_.size() - 1);
}

void ItemWriter::extend(std::size_t item, std::string_view text) {
  std::string logprobs = std::exchange(logprobs_, {});
  if (items_[item].kind != Item::Kind::text) logprobs.clear();
  items_[item].text += text;
  if (!logprobs.empty()) append_item(items_[item].logprobs, logprobs);
  item_bytes_ += text.size() + logprobs.size();
  if (is_streamed_ && !text.empty()) on_delta(item, text, logprobs);
}

void ItemWriter::close_item(bool is_cut) {
  if (items_.empty()) return;
  Item& item = items_.back();
  if (item.kind == Item::Kind::call) {
    item.is_whole = answer_.has_whole_calls() || nlohmann::json::accept(item.text);
  } else {
    item.is_whole = !is_cut;
  }
  if (is_streamed_) on_close(items_.size() - 1);
}

}  // namespace baton::http

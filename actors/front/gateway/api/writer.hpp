// A Writer formats a request's answers for its API: as server-sent events, or as one JSON document.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "actors/front/gateway/api/answer.hpp"
#include "actors/front/gateway/api/services.hpp"

namespace baton::http {

// Answers are named by their index, and calls append to `out`.
class Writer {
 public:
  virtual ~Writer() = default;

  // Renders the answer's next piece, and keeps it for the next event or for the document.
  virtual void add(std::size_t index, const Piece& piece) = 0;
  // Once, after the last piece of a finished answer.
  virtual void close(std::size_t index) = 0;
  // The memory of what is kept of the answer.
  virtual std::size_t kept_bytes(std::size_t index) const = 0;

  // Writes the events for what was added since the answer's last event, if there is anything to report. Once
  // the answer is closed, they have its finish reason. Each ends with the only blank line in it.
  virtual void write_event(std::string& out, std::size_t index) = 0;
  // In place of write_event(), for an event that the client of a resumed stream has already.
  virtual void skip_event(std::size_t index) {
    std::string unsent;
    write_event(unsent, index);
  }

  // The end of a stream that has broken.
  virtual void write_failure(std::string& out, const ApiError& error) {
    out += "data: " + error.json() + "\n\n";
  }

  // Call one of these two once every answer is closed.
  virtual void write_last_events(std::string& out) const = 0;
  virtual void write_document(std::string& out) = 0;
};

// What a writer writes about. The objects that it refers to must outlive the writer.
struct Subject {
  const CompletionRequest& request;
  std::span<const Answer> answers;
  const LoadedModel& model;
  std::string name;
  std::chrono::steady_clock::time_point arrival;
  std::int64_t created = 0;  // In seconds since 1970.
};

std::unique_ptr<Writer> make_chat_writer(const Subject& subject);
std::unique_ptr<Writer> make_completions_writer(const Subject& subject);
std::unique_ptr<Writer> make_generate_writer(const Subject& subject, bool is_incremental);
std::unique_ptr<Writer> make_responses_writer(const Subject& subject, const Services& services);
std::unique_ptr<Writer> make_anthropic_writer(const Subject& subject);

// Adds an item to a JSON list that has no brackets yet.
inline void append_item(std::string& list, std::string_view item) {
  if (!list.empty()) list += ',';
  list += item;
}

// Formats the cache hits as a member of a JSON object.
inline std::string cached_tokens_details(const CachedTokens& from) {
  return fmt::format(R"("cached_tokens_details":{{"device":{},"host":{},"storage":{}}})", from.device,
                     from.host, from.storage);
}

}  // namespace baton::http

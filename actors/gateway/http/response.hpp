// An answer in OpenAI's shapes: as server-sent events, or as one JSON object.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "actors/gateway/http/answer.hpp"
#include "actors/gateway/http/api_error.hpp"

namespace baton::http {

// Every call appends to `out`. Nothing is rendered before it is asked for, so that a long answer takes
// neither much memory nor much time at once.
class ResponseWriter {
 public:
  ResponseWriter(Api api, const CompletionRequest& request, const LoadedModel& model);

  void set_cached_tokens(int tokens) { cached_tokens_ = tokens; }

  // Writes nothing for a token that has nothing to report.
  void write_event(std::string& out, const Piece& piece);
  void write_last_events(std::string& out, const Answer& answer, std::string_view finish_reason) const;
  static void write_error_event(std::string& out, const ApiError& error);

  // Goes on with the unstreamed response until `out` has `limit` bytes. Returns whether it is complete.
  bool write_object(std::string& out, const Answer& answer, std::string_view finish_reason,
                    std::size_t limit);

 private:
  enum class Column : std::uint8_t { text, token_id, chat_logprob, token, logprob, top_logprobs, offset };

  // After the opening comes the column's value for each token: one in an event, all of them in an object.
  struct Section {
    std::string opening;
    Column column;
  };

  void lay_out_sections();
  std::string text_opening() const;
  std::string cell(Column column, const Piece& piece) const;
  std::string usage(const Answer& answer) const;
  std::string event_closing(std::string_view finish_reason) const;

  Api api_;
  Delivery delivery_;
  std::size_t prompt_tokens_;
  int cached_tokens_ = 0;
  const model::Tokenizer& tokenizer_;
  std::string envelope_;  // The members before "choices".
  std::vector<Section> sections_;
  std::string sections_closing_;
  std::string token_event_closing_;
  bool role_sent_ = false;
  std::size_t next_section_ = 0;  // Where write_object() goes on.
  std::size_t next_piece_ = 0;
};

}  // namespace baton::http

#include "actors/gateway/http/response.hpp"

#include <fmt/core.h>

#include <ctime>

#include "actors/gateway/http/json_text.hpp"
#include "actors/gateway/http/logprobs.hpp"

namespace baton::http {
namespace {

std::string_view object_name(Api api, bool stream) {
  if (api == Api::completions) return "text_completion";
  return stream ? "chat.completion.chunk" : "chat.completion";
}

// For the inside of a string that is already open.
std::string escaped(std::string_view text) {
  const std::string quoted = json_string(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string_view text_closing(Api api) {
  return api == Api::chat ? R"("})" : R"(")";
}

}  // namespace

ResponseWriter::ResponseWriter(Api api, const CompletionRequest& request, const LoadedModel& model)
    : api_(api),
      delivery_(request.delivery),
      prompt_tokens_(request.generation.prompt.size()),
      tokenizer_(model.tokenizer),
      envelope_(fmt::format(R"("id":{},"object":"{}","created":{},"model":{})",
                            json_string(request.generation.name), object_name(api, delivery_.stream),
                            std::time(nullptr), json_string(model.served.name))),
      token_event_closing_(event_closing("null")) {
  lay_out_sections();
}

void ResponseWriter::lay_out_sections() {
  sections_ = {{text_opening(), Column::text}};
  std::string closing(text_closing(api_));
  if (!delivery_.logprobs) {
    closing += R"(,"logprobs":null)";
  } else if (api_ == Api::chat) {
    sections_.push_back({closing + R"(,"logprobs":{"content":[)", Column::chat_logprob});
    closing = "]}";
  } else {
    sections_.push_back({closing + R"(,"logprobs":{"tokens":[)", Column::token});
    sections_.push_back({R"(],"token_logprobs":[)", Column::logprob});
    sections_.push_back({R"(],"top_logprobs":[)", Column::top_logprobs});
    sections_.push_back({R"(],"text_offset":[)", Column::offset});
    closing = "]}";
  }
  if (delivery_.token_ids) {
    sections_.push_back({closing + R"(,"token_ids":[)", Column::token_id});
    closing = "]";
  }
  sections_closing_ = closing;
}

// From the start of the event or object to the quote that opens its text.
std::string ResponseWriter::text_opening() const {
  const std::string start =
      fmt::format(R"({}{{{},"choices":[{{"index":0,)", delivery_.stream ? "data: " : "", envelope_);
  if (api_ == Api::completions) return start + R"("text":")";
  return fmt::format(R"({}"{}":{{{}"content":")", start, delivery_.stream ? "delta" : "message",
                     role_sent_ ? "" : R"("role":"assistant",)");
}

std::string ResponseWriter::event_closing(std::string_view finish_reason) const {
  return fmt::format(",\"finish_reason\":{}}}]{}}}\n\n", finish_reason,
                     delivery_.include_usage ? R"(,"usage":null)" : "");
}

std::string ResponseWriter::cell(Column column, const Piece& piece) const {
  switch (column) {
    case Column::text:
      return escaped(piece.text);
    case Column::token_id:
      return std::to_string(piece.sampled.token);
    case Column::chat_logprob:
      return chat_logprob(piece.sampled, tokenizer_);
    case Column::token:
      return completion_token(piece.sampled.token, tokenizer_);
    case Column::logprob:
      return json_logprob(piece.sampled.logprob);
    case Column::top_logprobs:
      return completion_top_logprobs(piece.sampled, tokenizer_);
    case Column::offset:
      return std::to_string(piece.offset);
  }
  __builtin_unreachable();
}

std::string ResponseWriter::usage(const Answer& answer) const {
  return fmt::format(R"("usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                     prompt_tokens_, answer.token_count(), prompt_tokens_ + answer.token_count(),
                     cached_tokens_);
}

void ResponseWriter::write_event(std::string& out, const Piece& piece) {
  if (piece.text.empty() && !delivery_.logprobs && !delivery_.token_ids) return;
  for (const Section& section : sections_) {
    out += section.opening;
    out += cell(section.column, piece);
  }
  out += sections_closing_;
  out += token_event_closing_;
  if (!role_sent_) {
    role_sent_ = true;
    lay_out_sections();
  }
}

void ResponseWriter::write_last_events(std::string& out, const Answer& answer,
                                       std::string_view finish_reason) const {
  out += text_opening();
  out += escaped(answer.tail());
  out += text_closing(api_);
  out += R"(,"logprobs":null)";
  if (delivery_.token_ids) out += R"(,"token_ids":[])";
  out += event_closing(json_string(finish_reason));
  if (delivery_.include_usage)
    out += fmt::format("data: {{{},\"choices\":[],{}}}\n\n", envelope_, usage(answer));
  out += "data: [DONE]\n\n";
}

void ResponseWriter::write_error_event(std::string& out, const ApiError& error) {
  out += fmt::format("data: {}\n\n", error.json());
}

bool ResponseWriter::write_object(std::string& out, const Answer& answer, std::string_view finish_reason,
                                  std::size_t limit) {
  const auto& pieces = answer.backlog();
  for (; next_section_ < sections_.size(); ++next_section_) {
    const Section& section = sections_[next_section_];
    if (next_piece_ == 0) out += section.opening;
    while (next_piece_ < pieces.size()) {
      if (next_piece_ > 0 && section.column != Column::text) out += ',';
      out += cell(section.column, pieces[next_piece_++]);
      if (out.size() >= limit) return false;
    }
    if (section.column == Column::text) out += escaped(answer.tail());
    next_piece_ = 0;
  }
  out += fmt::format(R"({},"finish_reason":"{}"}}],{}}})", sections_closing_, finish_reason, usage(answer));
  return true;
}

}  // namespace baton::http

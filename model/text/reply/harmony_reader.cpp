// Reads gpt-oss's messages. One that is addressed to a tool is a call, one on the analysis channel is
// reasoning, and any other is content. No header reaches the client.
#include <span>
#include <string>
#include <utility>

#include "model/text/reply/answer_writer.hpp"
#include "model/text/reply/harmony_header.hpp"
#include "model/text/reply/joined_reasoning.hpp"
#include "model/text/reply/json_text.hpp"
#include "model/text/reply/markers.hpp"
#include "model/text/reply/reply_reader.hpp"

namespace baton::model {
namespace {

const Markers& all_markers() {
  static const Markers markers(harmony::markers.begin(), harmony::markers.end());
  return markers;
}

bool starts_header(std::string_view marker) {
  return marker == harmony::start || marker == harmony::channel;
}

// An end token reaches the parser only if the request ignores it, or asks to keep it.
bool ends_message(std::string_view marker) {
  return marker == harmony::end || marker == harmony::end_of_call || marker == harmony::end_of_reply;
}

// For the text of a broken call, in which a string that was never closed may have swallowed markers.
std::string without_markers(std::string_view text) {
  UnreadText unread;
  unread.append(text);
  std::string kept(unread.take_until(all_markers()));
  while (!unread.empty() && unread.take_marker(all_markers())) kept += unread.take_until(all_markers());
  return kept.append(unread.take_rest());
}

class HarmonyReader final : public ReplyReader {
 public:
  explicit HarmonyReader(const Expectation& expectation)
      : expectation_(expectation), writer_(expectation.parallel_calls, expectation.streams_calls) {
    if (dialect_of_calls(expectation) == ToolDialect::harmony) tools_ = expectation.tools;
    if (expectation.reasoning == Reasoning::over) begin_content();
    if (expectation.reasoning == Reasoning::open) place_ = Place::reasoning;
    if (!expectation.continues_message) joined_.begin_stretch();
  }

  ReplyDelta push(std::string_view text) override {
    text_.append(text);
    while (!text_.empty() && step()) continue;
    return take_delta();
  }

  // Outside a header, what was held back only looks like the start of a marker, and is text.
  ReplyDelta finish(bool /*is_cut*/) override {
    if (place_ == Place::header) {
      end_header_without_message();
    } else {
      add_text(text_.take_rest());
    }
    if (writer_.is_in_call()) end_call(/*is_closed=*/false);
    writer_.end_answer();
    return take_delta();
  }

  bool is_reasoning() const override { return place_ == Place::reasoning; }
  bool has_calls() const override { return writer_.has_calls(); }
  bool has_broken_call() const override { return writer_.has_broken_call(); }

 private:
  enum class Place : std::uint8_t {
    between,
    header,
    reasoning,
    content,
    formatted_content,
    before_arguments,
    arguments,
    after_arguments
  };

  // These return whether parsing can go on without more text.
  bool step() {
    if (place_ == Place::between) return find_header();
    if (place_ == Place::header) return read_header();
    if (place_ == Place::before_arguments || place_ == Place::arguments) return read_arguments();
    if (place_ != Place::formatted_content) return read_text();
    add_text(text_.take_rest());
    return false;
  }

  // Text that has no header is content.
  bool find_header() {
    if (!text_.skip_spaces()) return false;
    Markers starts = all_markers();
    starts.emplace_back("to=");
    const auto marker = text_.peek_marker(starts);
    if (!marker) return false;
    if (marker->empty()) {
      begin_content();
    } else {
      place_ = Place::header;
    }
    return true;
  }

  bool read_header() {
    header_ += text_.take_until(all_markers());
    const auto marker = text_.take_marker(all_markers());
    if (!marker) return false;
    if (marker == harmony::message) {
      begin_message(read_harmony_header(header_, tools_));
      header_.clear();
    } else if (ends_message(*marker)) {
      end_header_without_message();
      end_message(/*is_closed=*/false);
    } else {
      if (marker == harmony::start) header_.clear();
      header_ += *marker;
    }
    return true;
  }

  // A marker inside one of JSON's strings is only text.
  bool read_arguments() {
    if (place_ == Place::before_arguments && !text_.skip_spaces()) return false;
    place_ = Place::arguments;
    add_text(scanner_.take(text_));
    if (scanner_.has_ended()) place_ = Place::after_arguments;
    return scanner_.has_ended();
  }

  // The next header ends a message too, if the model forgot to. Other markers are dropped.
  bool read_text() {
    add_text(text_.take_until(all_markers()));
    const auto marker = text_.peek_marker(all_markers());
    if (!marker) return false;
    if (!starts_header(*marker)) text_.take(marker->size());
    if (starts_header(*marker) || ends_message(*marker)) end_message(/*is_closed=*/true);
    return true;
  }

  void begin_message(const HarmonyHeader& header) {
    if (header.tool != nullptr) {
      writer_.begin_call(header.tool->name);
      scanner_ = {};
      place_ = Place::before_arguments;
    } else if (header.is_analysis) {
      if (!expectation_.trims_reasoning) reasoning_ += harmony::analysis_header;
      joined_.begin_stretch();
      place_ = Place::reasoning;
    } else {
      begin_content();
    }
  }

  // Content that has a format is the reply's last message, so a marker in it is only text.
  void begin_content() {
    const bool has_format = !expectation_.content_format.empty() && expectation_.calls != Calls::required;
    place_ = has_format ? Place::formatted_content : Place::content;
  }

  void end_header_without_message() {
    const HarmonyHeader header = read_harmony_header(header_, tools_);
    begin_message(header);
    add_text(header.stray_text);
    header_.clear();
  }

  void add_text(std::string_view text) {
    if (writer_.is_in_call()) {
      std::string arguments;
      argument_spaces_.pass(text, arguments);
      writer_.add_arguments(arguments);
      call_text_ += arguments;
    } else if (place_ != Place::reasoning) {
      add_content(text);
    } else if (expectation_.trims_reasoning) {
      joined_.pass(text, reasoning_);
    } else {
      reasoning_ += text;
    }
  }

  // The content of one message must not run into that of the next.
  void add_content(std::string_view text) {
    if (text.empty()) return;
    if (std::exchange(needs_line_break_, false)) writer_.add_content("\n");
    writer_.add_content(text);
    has_content_ = true;
  }

  void end_message(bool is_closed) {
    if (writer_.is_in_call()) end_call(is_closed);
    if (place_ == Place::reasoning && !expectation_.trims_reasoning) reasoning_ += harmony::end;
    needs_line_break_ = has_content_;
    place_ = Place::between;
  }

  void end_call(bool is_closed) {
    argument_spaces_.release();
    const std::string text = std::exchange(call_text_, {});
    if (writer_.end_call(is_closed)) {
      has_content_ = false;  // The writer parts the content before a call from the content after it.
    } else {
      add_content(without_markers(text));
    }
  }

  ReplyDelta take_delta() {
    ReplyDelta delta = writer_.take_delta();
    delta.reasoning = std::exchange(reasoning_, {});
    return delta;
  }

  const Expectation& expectation_;
  std::span<const Tool> tools_;  // Empty if no message is to be read as a call.
  Place place_ = Place::between;
  UnreadText text_;
  std::string header_;

  JoinedReasoning joined_;
  std::string reasoning_;  // For the next delta.
  AnswerWriter writer_;
  bool has_content_ = false;
  bool needs_line_break_ = false;

  JsonScanner scanner_;
  TrailingSpaces argument_spaces_;
  std::string call_text_;  // It becomes content if the call is broken and was not announced.
};

}  // namespace

std::unique_ptr<ReplyReader> read_harmony_reply(const Expectation& expectation) {
  return std::make_unique<HarmonyReader>(expectation);
}

}  // namespace baton::model

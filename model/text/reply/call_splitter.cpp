#include "model/text/reply/call_splitter.hpp"

#include <algorithm>
#include <utility>

namespace baton::model {

CallSplitter::CallSplitter(const Expectation& expectation, Source source)
    : expectation_(expectation),
      dialect_(dialect_of_calls(expectation_)),
      markers_(markers_of(dialect_)),
      has_format_(source == Source::answer && !expectation.content_format.empty()),
      place_(source == Source::answer ? Place::start : Place::content),
      writer_(expectation.parallel_calls, source == Source::answer && expectation.streams_calls) {}

void CallSplitter::push(std::string_view piece) {
  text_.append(piece);
  while (!text_.empty() && step()) continue;
}

// Half a marker in a call, or just after a call, is dropped as the whole marker would have been.
void CallSplitter::finish() {
  const bool ends_in_call = writer_.is_in_call() && writer_.end_call(/*is_closed=*/false);
  if (!ends_in_call && place_ != Place::after_call) {
    writer_.add_content(text_.stop_recording());
    writer_.add_content(text_.take_rest());
  }
  writer_.end_answer();
}

bool CallSplitter::step() {
  if (place_ == Place::start) return read_start();
  if (place_ == Place::content) return read_content();
  if (place_ == Place::section) return read_section();
  if (place_ == Place::call) return read_call();
  return read_closers();
}

bool CallSplitter::read_start() {
  writer_.add_content(text_.take_spaces());
  if (dialect_ != ToolDialect::llama3 || !text_.rest().starts_with('{')) return open();
  text_.start_recording();
  return begin_reading(/*has_marker=*/false);
}

// Content that has a format is never followed by calls, so a marker in it is only text.
bool CallSplitter::read_content() {
  if (has_format_) {
    writer_.add_content(text_.take_rest());
    return false;
  }
  writer_.add_content(text_.take_until({markers_.section_open, markers_.call_open}));
  return open();
}

bool CallSplitter::open() {
  text_.start_recording();
  const auto marker = text_.take_marker({markers_.section_open, markers_.call_open});
  if (!marker) {
    text_.stop_recording();
    return false;
  }
  if (marker->empty()) return give_up();
  if (marker == markers_.call_open) return begin_reading(/*has_marker=*/true);
  place_ = Place::section;
  return true;
}

bool CallSplitter::read_section() {
  text_.take_spaces();
  const auto marker = text_.take_marker({markers_.call_open});
  if (!marker) return false;
  return marker->empty() ? give_up() : begin_reading(/*has_marker=*/true);
}

bool CallSplitter::begin_reading(bool has_marker) {
  const bool is_object = dialect_ == ToolDialect::qwen || dialect_ == ToolDialect::llama3;
  reader_ = is_object ? read_object_call(expectation_, has_marker) : read_named_call(expectation_);
  place_ = Place::call;
  return true;
}

bool CallSplitter::read_call() {
  using Progress = CallReader::Progress;
  const Progress progress = reader_->step(text_, writer_);
  if (writer_.is_in_announced_call()) text_.stop_recording();
  if (progress == Progress::going || progress == Progress::needs_text) return progress == Progress::going;
  if (!writer_.is_in_call() || !writer_.end_call(progress == Progress::ended)) return give_up();
  text_.stop_recording();
  closers_ = {markers_.fence_close, markers_.call_close, markers_.separator, markers_.section_close};
  place_ = Place::after_call;
  return true;
}

bool CallSplitter::read_closers() {
  if (!text_.skip_spaces()) return false;
  const auto closer = text_.take_marker(closers_);
  if (!closer) return false;
  if (closer->empty()) {
    place_ = Place::start;
  } else {
    closers_.erase(closers_.begin(), std::find(closers_.begin(), closers_.end(), *closer) + 1);
  }
  return true;
}

bool CallSplitter::give_up() {
  writer_.add_content(text_.stop_recording());
  place_ = Place::content;
  return true;
}

}  // namespace baton::model

#include "actors/cli/client/event_parser.hpp"

#include <stdexcept>
#include <utility>

namespace baton::chat {

std::vector<std::string> EventParser::push(std::string_view bytes) {
  std::vector<std::string> events;
  for (const char byte : bytes) {
    const bool ends_crlf = std::exchange(after_carriage_return_, byte == '\r') && byte == '\n';
    if (byte != '\r' && byte != '\n') {
      line_ += byte;
    } else if (!ends_crlf) {
      end_line(events);
    }
  }
  if (line_.size() + data_.size() > max_event_bytes) {
    throw std::runtime_error("the server sent an event of over " + std::to_string(max_event_bytes) +
                             " bytes");
  }
  return events;
}

void EventParser::end_line(std::vector<std::string>& events) {
  constexpr std::string_view field = "data:";
  if (line_.starts_with(field)) {
    data_.append(line_, field.size() + (line_[field.size()] == ' ' ? 1 : 0));
    data_ += '\n';
  } else if (line_.starts_with("id:")) {
    id_ = line_.substr(line_[3] == ' ' ? 4 : 3);
  } else if (line_.empty() && !data_.empty()) {
    last_id_ = id_;
    data_.pop_back();
    events.push_back(std::exchange(data_, {}));
  }
  line_.clear();
}

}  // namespace baton::chat

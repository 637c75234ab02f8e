// Server-sent events, from bytes that arrive in pieces of any size.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace baton::chat {

class EventParser {
 public:
  static constexpr std::size_t max_event_bytes = 16 << 20;

  // Returns the data of each event that these bytes complete. Comments and other fields are skipped.
  // Throws if an event is over the limit.
  std::vector<std::string> push(std::string_view bytes);
  // Of the last complete event that had one.
  const std::string& last_id() const { return last_id_; }

 private:
  void end_line(std::vector<std::string>& events);

  std::string line_;
  std::string data_;  // Each of its lines ends in a line feed.
  std::string id_;
  std::string last_id_;
  bool after_carriage_return_ = false;
};

}  // namespace baton::chat

#include "actors/cli/client/event_parser.hpp"

#include <doctest/doctest.h>

#include <stdexcept>

namespace baton::chat {
namespace {

TEST_CASE("events are the same wherever the bytes are cut") {
  const std::string_view stream =
      ": ping\n\ndata: one\n\nevent: x\r\ndata:two\r\ndata:  lines\r\n\r\ndata:\r\rdata: unfinished\n";
  const std::vector<std::string> expected = {"one", "two\n lines", ""};
  for (std::size_t cut = 0; cut <= stream.size(); ++cut) {
    EventParser parser;
    std::vector<std::string> events = parser.push(stream.substr(0, cut));
    for (const std::string& event : parser.push(stream.substr(cut))) events.push_back(event);
    CHECK(events == expected);
  }
}

TEST_CASE("an endless event is refused") {
  EventParser parser;
  CHECK(parser.push(std::string(EventParser::max_event_bytes, 'x')).empty());
  CHECK_THROWS_AS(parser.push("x"), std::runtime_error);
}

}  // namespace
}  // namespace baton::chat

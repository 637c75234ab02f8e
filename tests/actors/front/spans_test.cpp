#include <doctest/doctest.h>
#include <fmt/format.h>

#include "actors/front/gateway/otel/environment.hpp"
#include "actors/front/gateway/otel/trace_context.hpp"
#include "actors/front/gateway/timeline.hpp"

namespace baton::otel {
namespace {

using namespace std::chrono_literals;

const std::string both_ids = "0102030405060708090a0b0c0d0e0fff-00000000000000a1";

TEST_CASE("a traceparent gives its ids and the flags that are defined") {
  const std::optional<Parent> parent = parse_traceparent(" 00-" + both_ids + "-fd\t");
  REQUIRE(parent);
  CHECK(parent->trace_id == TraceId{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 255});
  CHECK(parent->span_id == SpanId{0, 0, 0, 0, 0, 0, 0, 0xA1});
  CHECK(parent->flags == sampled_flag);
}

TEST_CASE("only a later version of traceparent may have more fields") {
  CHECK(parse_traceparent("cc-" + both_ids + "-01-more"));
  CHECK(parse_traceparent("cc-" + both_ids + "-01"));
  for (const std::string& header :
       {"00-" + both_ids + "-01-more", "00-" + both_ids + "-01-", "cc-" + both_ids + "-01.more",
        "ff-" + both_ids + "-01", "00-" + both_ids + "-0A", "00-" + both_ids, std::string(),
        "00-" + std::string(32, '0') + "-00000000000000a1-01",
        "00-" + std::string(32, '1') + "-0000000000000000-01"}) {
    CAPTURE(header);
    CHECK_FALSE(parse_traceparent(header));
  }
}

std::string state_of(int members, std::size_t value_bytes) {
  std::string state;
  for (int number = 0; number < members; ++number)
    state += fmt::format("{}k{:02}={}", number == 0 ? "" : ",", number, std::string(value_bytes, 'v'));
  return state;
}

TEST_CASE("a tracestate that is not valid is left out whole") {
  CHECK(parse_tracestate(" a= b c ,,\t1@x=~") == "a= b c,1@x=~");
  CHECK(parse_tracestate(state_of(32, 1)) == state_of(32, 1));
  CHECK(parse_tracestate(state_of(1, 256)) == state_of(1, 256));
  for (const std::string& header :
       std::vector<std::string>{"a=1,a=2", "a=1,B=2", "a=1,b", "a=", "=1", "@a=1", "a=b=c", "a=\xC3\xA9",
                                state_of(33, 1), state_of(1, 257)}) {
    CAPTURE(header);
    CHECK(parse_tracestate(header).empty());
  }
}

TEST_CASE("a long tracestate loses its long members first, and then its last") {
  CHECK(parse_tracestate("long=" + std::string(200, 'v') + "," + state_of(4, 100)) == state_of(4, 100));
  CHECK(parse_tracestate(state_of(20, 52)) == state_of(9, 52));
  CHECK(state_of(9, 52).size() == 512);
}

TEST_CASE("a mistake in a variable is named by its place, and is not quoted") {
  CHECK(parse_pairs("V", "a=1, b = x%20y== ,a=2,c=") == Pairs{{"a", "2"}, {"b", "x y=="}, {"c", ""}});
  CHECK_THROWS_WITH(parse_pairs("V", "a=1,secret"),
                    "V: entry 2 is not NAME=VALUE; write a comma in a value as %2C");
  CHECK_THROWS_WITH(parse_pairs("V", "a=100%"),
                    "V: entry 1 has a % without two hexadecimal digits; write a percent sign as %25");
  for (const char* list : {"a=b%0D%0AHost: c", "a=%FF"})
    CHECK_THROWS_WITH(parse_pairs("V", list), "V: entry 1 has a value that is not one line of UTF-8 text");
}

TEST_CASE("a stream that is paused very often has a bounded timeline, which still lasts to its end") {
  msg::OpenRequest open;
  open.mutable_request()->set_is_traced(true);
  open.set_arrived_at(actors::Time(5s).count());
  for (int change = 1; change <= 1000; ++change) {
    msg::Progress progress;
    progress.set_stage(change % 2 == 0 ? msg::STAGE_PAUSED : msg::STAGE_DECODING);
    actors::note_stage(open, progress, 5s + change * 1ms);
  }
  msg::Ended ended;
  actors::hand_over_stages(open, ended, 7s);
  const http::Timeline timeline = actors::timeline_of(ended);
  REQUIRE(timeline.stages.size() == 65);
  CHECK(timeline.stages[2].name == "paused");
  CHECK((timeline.stages[2].from == 2ms && timeline.stages[2].to == 3ms));
  CHECK(timeline.stages.back().name == "further_stages");
  CHECK((timeline.stages.back().from == 64ms && timeline.stages.back().to == 2s));
}

}  // namespace
}  // namespace baton::otel

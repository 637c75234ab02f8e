#include "actors/front/gateway/http/json_text.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "actors/front/gateway/http/api_error.hpp"

namespace baton::http {
namespace {

std::string parsed_string(const std::string& inside) {
  return parse_body('"' + inside + '"', 10).get<std::string>();
}

TEST_CASE("bad bytes and lone surrogates become U+FFFD, and nothing else changes") {
  CHECK(parsed_string("caf\xE9") == "caf\uFFFD");
  CHECK(parsed_string(R"(\ud83d)") == "\uFFFD");
  CHECK(parsed_string(R"(\ude00\ud83d\n)") == "\uFFFD\uFFFD\n");
  CHECK(parsed_string(R"(\ud83d\uD83D\uDE00)") == "\uFFFD\U0001F600");
  CHECK(parsed_string(R"(\\ud83d)") == R"(\ud83d)");
}

TEST_CASE("depth and size are limited, and the insides of strings do not count") {
  const auto nested = [](std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(parse_body(nested(max_json_depth), 100).is_array());
  CHECK_THROWS_WITH(parse_body(nested(max_json_depth + 1), 100),
                    "The body has more than 64 levels of nesting.");
  CHECK(parse_body("[1,2,3]", 3).size() == 3);
  CHECK_THROWS_AS(parse_body("[1,2,3,4]", 3), ApiError);
  CHECK(parsed_string("\\\"" + nested(100)) == '"' + nested(100));
}

TEST_CASE("every cut of a body is a clean error") {
  const std::string body = R"({"a":["\ud83d\ude00\\",{"b":1e3}]})";
  for (std::size_t size = 0; size < body.size(); ++size) {
    CHECK_THROWS_AS(parse_body(body.substr(0, size), 10), ApiError);
  }
}

TEST_CASE("logprobs read back exactly") {
  for (const float logprob : {-0.1F, -1e-7F, -1.1754944e-38F, -23.456789F, 0.0F}) {
    CHECK(std::stod(json_logprob(logprob)) == static_cast<double>(logprob));
  }
  CHECK(json_logprob(-std::numeric_limits<float>::infinity()) == "-9999.0");
  CHECK(json_logprob(std::nanf("")) == "-9999.0");
}

TEST_CASE("strings go out as ASCII on one line") {
  CHECK(json_string("a\"\n\u2028\xFF") == R"("a\"\n\u2028\ufffd")");
}

}  // namespace
}  // namespace baton::http

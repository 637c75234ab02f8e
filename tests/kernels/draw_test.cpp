#include <array>
#include <limits>

#include "tests/kernels/arrays.hpp"

namespace baton::kernels::testing {
namespace {

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr double almost_one = 1 - 0x1p-53;

DrawResult draw(Device& device, std::vector<float> logits, const DrawRequest& request) {
  const auto vocab_size = static_cast<int>(logits.size());
  logits.resize(padded(vocab_size), infinity);  // Padding must never win.
  DrawResult result;
  device.draw({{logits.data(), 1, padded(vocab_size)}, vocab_size, &request, &result});
  return result;
}

void for_each_device(const std::function<void(Device&)>& check) {
  check(reference_device());
  for_each_cpu_device(check);
}

TEST_CASE("tokens are drawn in the proportions that temperature, top_k and top_p leave") {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  const std::vector<std::pair<DrawRequest, std::vector<float>>> cases{
      {{}, {0.1F, 0.4F, 0.2F, 0.3F}},
      {{.temperature = 0}, {0, 1, 0, 0}},
      {{.temperature = 0.5F}, {1 / 30.0F, 16 / 30.0F, 4 / 30.0F, 9 / 30.0F}},
      {{.top_k = 2}, {0, 4 / 7.0F, 0, 3 / 7.0F}},
      {{.top_k = 1000}, {0.1F, 0.4F, 0.2F, 0.3F}},
      {{.top_p = 0.75F}, {0, 4 / 9.0F, 2 / 9.0F, 3 / 9.0F}},
      {{.top_p = 0.75F, .top_k = 3}, {0, 4 / 7.0F, 0, 3 / 7.0F}}};
  for_each_device([&](Device& device) {
    constexpr int draws = 1024;
    for (auto [request, expected] : cases) {
      std::vector<float> shares(logits.size());
      for (int index = 0; index < draws; ++index) {
        request.uniform = (index + 0.5) / draws;
        shares.at(draw(device, logits, request).chosen.token) += 1.0F / draws;
      }
      check_close(shares, expected, 1.0 / draws);
    }
  });
}

void check_same_result(const DrawResult& actual, const DrawResult& expected) {
  CHECK(actual.chosen.token == expected.chosen.token);
  CHECK(std::abs(actual.chosen.score - expected.chosen.score) < 1e-5);
  for (int index = 0; index < max_top_tokens; ++index) {
    CHECK(actual.top[index].token == expected.top[index].token);
    CHECK(std::abs(actual.top[index].score - expected.top[index].score) < 1e-5);
  }
}

TEST_CASE("selection draws what sorting draws, among many ties") {
  for (const int vocab_size : {21, 513, 3001}) {
    std::vector<float> logits(vocab_size);
    for (int token = 0; token < vocab_size; ++token)
      logits[token] = static_cast<float>(token * token % 199) / 16;
    for (const int top_k : {0, 1, 7, 400}) {
      for (const float top_p : {1.0F, 0.9871F, 0.4137F}) {
        for (const double uniform : {0.0, 0.3173, 0.9431}) {
          INFO(vocab_size, " tokens, top_k ", top_k, ", top_p ", top_p, ", at ", uniform);
          const DrawRequest request{1.3F, top_p, top_k, uniform, true, max_top_tokens};
          const DrawResult expected = draw(reference_device(), logits, request);
          for_each_cpu_device(
              [&](Device& device) { check_same_result(draw(device, logits, request), expected); });
        }
      }
    }
  }
}

TEST_CASE("extreme settings draw the likeliest token, and never a NaN") {
  const std::vector<float> logits{nan, 1, 3, 2.999F, -infinity, nan};
  for_each_device([&](Device& device) {
    for (DrawRequest request :
         {DrawRequest{.temperature = 1e-45F}, DrawRequest{.temperature = 1e-9F},
          DrawRequest{.temperature = nan}, DrawRequest{.top_p = 0}, DrawRequest{.top_p = 1e-30F},
          DrawRequest{.temperature = 1e30F, .top_k = 1}}) {
      for (const double uniform : {0.0, almost_one}) {
        request.uniform = uniform;
        CHECK(draw(device, logits, request).chosen.token == 2);
      }
    }
    CHECK(draw(device, logits, {.uniform = 0}).chosen.token == 1);
    CHECK(draw(device, logits, {.uniform = almost_one}).chosen.token == 3);
  });
}

TEST_CASE("logits that are not numbers still give a token in the vocabulary and finite logprobs") {
  for_each_device([&](Device& device) {
    for (const float logit : {nan, infinity, -infinity}) {
      for (const float temperature : {0.0F, 1e-40F, 1.0F, infinity}) {
        for (const float top_p : {0.0F, 0.5F, 1.0F}) {
          const DrawResult result =
              draw(device, std::vector(5, logit), {temperature, top_p, 0, almost_one, true, 5});
          CHECK((result.chosen.token >= 0 && result.chosen.token < 5));
          CHECK(result.chosen.score == doctest::Approx(std::log(0.2)));
          CHECK(result.top[4].token == 4);
        }
      }
    }
  });
}

}  // namespace
}  // namespace baton::kernels::testing

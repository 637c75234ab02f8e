#include <array>
#include <limits>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr double almost_one = 1 - 0x1p-53;

// A row for each request, all with the same logits.
std::vector<SampleResult> sample_each(Device& device, const std::vector<float>& logits,
                                      const std::vector<SampleRequest>& requests) {
  const auto vocab_size = static_cast<int>(logits.size());
  std::vector<float> rows;
  for (std::size_t row = 0; row < requests.size(); ++row) {
    rows.insert(rows.end(), logits.begin(), logits.end());
    rows.resize((row + 1) * padded(vocab_size), infinity);  // Padding must never win.
  }
  DeviceArrays arrays(device);
  SampleResult* results = arrays.copy_of(std::vector<SampleResult>(requests.size()));
  const Activations table{arrays.copy_of(rows), static_cast<int>(requests.size()), padded(vocab_size)};
  device.sample({table, vocab_size, arrays.copy_of(requests), results});
  return arrays.read(results, requests.size());
}

SampleResult sample(Device& device, const std::vector<float>& logits, const SampleRequest& request) {
  return sample_each(device, logits, {request}).front();
}

void with_the_reference_too(const std::function<void(Device&)>& check) {
  check(reference_device());
  for_each_device(check);
}

TEST_CASE("tokens are sampled in the proportions that temperature, top_k, top_p and min_p leave") {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  const std::vector<std::pair<SampleRequest, std::vector<float>>> cases{
      {{}, {0.1F, 0.4F, 0.2F, 0.3F}},
      {{.temperature = 0}, {0, 1, 0, 0}},
      {{.temperature = 0.5F}, {1 / 30.0F, 16 / 30.0F, 4 / 30.0F, 9 / 30.0F}},
      {{.top_k = 2}, {0, 4 / 7.0F, 0, 3 / 7.0F}},
      {{.top_k = 1000}, {0.1F, 0.4F, 0.2F, 0.3F}},
      {{.top_p = 0.75F}, {0, 4 / 9.0F, 2 / 9.0F, 3 / 9.0F}},
      {{.top_p = 0.75F, .top_k = 3}, {0, 4 / 7.0F, 0, 3 / 7.0F}},
      {{.min_p = 0.3F}, {0, 4 / 9.0F, 2 / 9.0F, 3 / 9.0F}},
      {{.temperature = 0.5F, .min_p = 0.3F}, {0, 16 / 25.0F, 0, 9 / 25.0F}},
      {{.top_p = 0.75F, .min_p = 0.6F}, {0, 4 / 7.0F, 0, 3 / 7.0F}},
      {{.min_p = 1}, {0, 1, 0, 0}}};
  with_the_reference_too([&](Device& device) {
    constexpr int samples = 1024;
    for (const auto& [request, expected] : cases) {
      std::vector requests(samples, request);
      for (int index = 0; index < samples; ++index) requests[index].uniform = (index + 0.5) / samples;
      std::vector<float> shares(logits.size());
      for (const SampleResult& result : sample_each(device, logits, requests))
        shares.at(result.chosen.token) += 1.0F / samples;
      check_close(shares, expected, 1.0 / samples);
    }
  });
}

void check_same_result(const SampleResult& actual, const SampleResult& expected) {
  CHECK(actual.chosen.token == expected.chosen.token);
  CHECK(std::abs(actual.chosen.score - expected.chosen.score) < 1e-5);
  for (int index = 0; index < max_top_tokens; ++index) {
    CHECK(actual.top[index].token == expected.top[index].token);
    CHECK(std::abs(actual.top[index].score - expected.top[index].score) < 1e-5);
  }
}

void check_sampling(const std::vector<float>& logits, const std::vector<SampleRequest>& requests) {
  const std::vector<SampleResult> expected = sample_each(reference_device(), logits, requests);
  for_each_device([&](Device& device) {
    const std::vector<SampleResult> actual = sample_each(device, logits, requests);
    for (std::size_t index = 0; index < requests.size(); ++index) {
      INFO(logits.size(), " tokens, request ", index);
      check_same_result(actual[index], expected[index]);
    }
  });
}

TEST_CASE("selection samples what sorting samples, among many ties") {
  for (const int vocab_size : {21, 513, 3001}) {
    std::vector<float> logits(vocab_size);
    for (int token = 0; token < vocab_size; ++token)
      logits[token] = static_cast<float>(token * token % 199) / 16;
    std::vector<SampleRequest> requests{
        {.temperature = 0, .logprobs = true, .top_tokens = std::min(max_top_tokens, vocab_size)}};
    constexpr int top_tokens = 20;
    for (const int top_k : {0, 1, 7, 400}) {
      for (const float top_p : {1.0F, 0.9871F, 0.4137F}) {
        for (const double uniform : {0.0, 0.3173, 0.9431}) {
          requests.push_back({1.3F, top_p, top_k, uniform, true, top_tokens});
        }
        requests.push_back({1.3F, top_p, top_k, 0.6271, true, top_tokens, 0.2F});
      }
    }
    check_sampling(logits, requests);
  }
}

TEST_CASE("a vocabulary of several tokens for each of a block's threads") {
  check_sampling(random_floats(17001, 12),
                 {{.temperature = 0, .logprobs = true, .top_tokens = 3}, {0.6F, 0.9F, 50, 0.41, true}});
}

TEST_CASE("extreme settings sample the likeliest token, and never a NaN") {
  const std::vector<float> logits{nan, 1, 3, 2.999F, -infinity, nan};
  with_the_reference_too([&](Device& device) {
    for (SampleRequest request :
         {SampleRequest{.temperature = 1e-45F}, SampleRequest{.temperature = 1e-9F},
          SampleRequest{.temperature = nan}, SampleRequest{.top_p = 0}, SampleRequest{.top_p = 1e-30F},
          SampleRequest{.temperature = 1e30F, .top_k = 1}}) {
      for (const double uniform : {0.0, almost_one}) {
        request.uniform = uniform;
        CHECK(sample(device, logits, request).chosen.token == 2);
      }
    }
    CHECK(sample(device, logits, {.uniform = 0}).chosen.token == 1);
    CHECK(sample(device, logits, {.uniform = almost_one}).chosen.token == 3);
  });
}

TEST_CASE("logits that are not numbers still give a token in the vocabulary and finite logprobs") {
  with_the_reference_too([&](Device& device) {
    for (const float logit : {nan, infinity, -infinity}) {
      for (const float temperature : {0.0F, 1e-40F, 1.0F, infinity}) {
        for (const float top_p : {0.0F, 0.5F, 1.0F}) {
          const SampleResult result =
              sample(device, std::vector(5, logit), {temperature, top_p, 0, almost_one, true, 5});
          CHECK((result.chosen.token >= 0 && result.chosen.token < 5));
          CHECK(result.chosen.score == doctest::Approx(std::log(0.2)));
          CHECK(result.top[4].token == 4);
        }
      }
    }
  });
}

TEST_CASE("a given token is scored in place of a sampled one") {
  with_the_reference_too([&](Device& device) {
    const SampleResult result = sample(device, {std::log(0.1F), std::log(0.7F), std::log(0.2F)},
                                       {.logprobs = true, .top_tokens = 1, .given_token = 2});
    CHECK(result.chosen.token == 2);
    CHECK(result.chosen.score == doctest::Approx(std::log(0.2)));
    CHECK(result.top[0].token == 1);
  });
}

// Processes the second of two rows, which have the same logits.
struct ProcessedRows {
  ProcessedRows(Device& on, std::vector<float> row, LogitsRequest request,
                const std::vector<std::uint32_t>& sets, const std::vector<ScoredToken>& offsets)
      : device(on), arrays(on), vocab_size(static_cast<int>(row.size())) {
    row.resize(padded(vocab_size), infinity);
    logits = {arrays.copy_of(joined(row, row)), 2, padded(vocab_size)};
    processed = {arrays.copy_of(std::vector(2 * row.size(), infinity)), 2, padded(vocab_size)};
    request.row = 1;
    device.process_logits({logits, vocab_size, arrays.copy_of(std::vector{request}), 1, arrays.copy_of(sets),
                           arrays.copy_of(offsets), processed});
  }

  std::vector<SampleResult> sample(SampleRequest request) {
    std::vector requests(2, request);
    requests[1].is_processed = true;
    SampleResult* results = arrays.copy_of(std::vector<SampleResult>(2));
    device.sample({logits, vocab_size, arrays.copy_of(requests), results, processed});
    return arrays.read(results, 2);
  }

  Device& device;
  DeviceArrays arrays;
  int vocab_size;
  Activations logits;
  Activations processed;
};

TEST_CASE("processing logits scales the repeated tokens, then adds offsets, then masks") {
  for (const int vocab_size : {37, 3001}) {
    const std::vector<float> logits = random_floats(vocab_size, 4);
    const int words = (vocab_size + 31) / 32;
    std::vector<std::uint32_t> sets(std::size_t{2} * words);
    std::vector<ScoredToken> offsets{{0, 1000}};  // Another row's.
    std::vector<float> expected = logits;
    for (int token = vocab_size - 1; token >= 0; --token) {
      if (token % 3 == 0) {
        sets[token / 32] |= 1U << token % 32;
        expected[token] *= logits[token] > 0 ? 0.25F : 4.0F;
      }
      if (token % 2 == 0) {
        offsets.push_back({token, static_cast<float>(token % 7 - 3)});
        expected[token] += offsets.back().score;
      }
      if (token % 5 == 4) {
        expected[token] = -logit_limit;
      } else {
        sets[words + token / 32] |= 1U << token % 32;
      }
    }
    const LogitsRequest request{.repeated = 0,
                                .repetition_penalty = 4,
                                .first_offset = 1,
                                .offset_count = static_cast<int>(offsets.size()) - 1,
                                .allowed = words};
    with_the_reference_too([&](Device& device) {
      ProcessedRows rows(device, logits, request, sets, offsets);
      check_close(rows.arrays.read(rows.processed.row(1), vocab_size), expected, 0);
    });
  }
}

TEST_CASE("only an allowed token is sampled, however unlikely, and its logprob is the model's own") {
  const std::vector<float> logits{std::log(0.7F), nan, std::log(0.2F), std::log(0.1F), -infinity};
  with_the_reference_too([&](Device& device) {
    for (const int allowed : {1, 3, 4}) {
      ProcessedRows rows(device, logits, {.offset_count = 1, .allowed = 0}, {1U << allowed}, {{2, 100}});
      for (const SampleRequest& request :
           {SampleRequest{.temperature = 0}, SampleRequest{.temperature = infinity, .uniform = almost_one},
            SampleRequest{.top_p = 0.9F, .top_k = 3}, SampleRequest{.top_p = 0.9F, .uniform = almost_one}}) {
        CHECK(rows.sample(request)[1].chosen.token == allowed);
      }
    }
    const std::vector<SampleResult> results =
        ProcessedRows(device, logits, {.allowed = 0}, {1U << 3}, {{}})
            .sample({.temperature = 0, .logprobs = true, .top_tokens = 1});
    CHECK(results[0].chosen.token == 0);
    CHECK(results[1].chosen.score == doctest::Approx(std::log(0.1)));
    CHECK(results[1].top[0].token == 0);
  });
}

}  // namespace
}  // namespace baton::kernels::testing

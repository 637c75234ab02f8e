#include "actors/front/gateway/api/resumption.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <xxhash.h>

#include <cstring>
#include <random>

#include "actors/front/gateway/http/api_error.hpp"
#include "actors/front/gateway/http/base64.hpp"
#include "actors/front/gateway/http/hmac.hpp"

namespace baton::http {
namespace {

constexpr std::size_t tag_bytes = 16;

template <class Word>
Word first_word_of(const std::string& digest) {
  Word word = 0;
  std::memcpy(&word, digest.data(), sizeof word);
  return word;
}

}  // namespace

Resumption::Resumption(const std::string& secret, Api api, std::string_view body,
                       const std::string& last_event_id)
    : key_(hmac(secret + static_cast<char>(api), body)), is_resumed_(!last_event_id.empty()) {
  if (!is_resumed_) return;
  const std::string bytes = from_base64(last_event_id);
  const std::string content = bytes.substr(std::min(tag_bytes, bytes.size()));
  if (bytes.size() > tag_bytes &&
      CRYPTO_memcmp(bytes.data(), hmac(key_, "id" + content).data(), tag_bytes) == 0 &&
      start_.ParseFromString(content))
    return;
  throw ApiError(400, "invalid_event_id",
                 "Last-Event-ID is not an id that this cluster gave for this request. Send the body byte for "
                 "byte as it was, to the same route.");
}

void Resumption::begin(const std::string& name, std::int64_t time, int utc_offset) {
  std::random_device entropy;
  start_.set_name(name);
  start_.set_seed(std::uniform_int_distribution<std::uint64_t>()(entropy));
  start_.set_time(time);
  start_.set_utc_offset(utc_offset);
}

void Resumption::bind(const CompletionRequest& request) {
  std::string digests;
  int answers = 0;
  for (const Question& question : request.questions) {
    const std::span tokens(question.prompt.tokens);
    digests += hmac(key_, {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()});
    answers += question.options->samples;
  }
  const auto prompts = first_word_of<std::uint32_t>(hmac(key_, "prompts" + digests));
  if (is_resumed_ && (prompts != start_.prompts() || answers != start_.answers_size()))
    throw ApiError(divergence(
        "this gateway makes another prompt of the request, by its chat template or its tokenizer"));
  start_.set_prompts(prompts);
  while (start_.answers_size() < answers) start_.add_answers();
}

void Resumption::check_numerics(const std::string& numerics_ids) const {
  if (!is_resumed_) return;
  if (numerics_ids.empty())
    throw ApiError(Ending{.outcome = Outcome::unavailable,
                          .reason = "no group is known yet",
                          .retry_after = std::chrono::seconds(1)});
  if (digest_of_numerics(numerics_ids) != start_.numerics())
    throw ApiError(divergence("the cluster's numerics ids have changed"));
}

std::string Resumption::encode(const msg::EventId& id) const {
  const std::string content = id.SerializeAsString();
  return to_base64(hmac(key_, "id" + content).substr(0, tag_bytes) + content);
}

std::uint64_t Resumption::digest_after(std::uint64_t digest, model::Token token) const {
  return first_word_of<std::uint64_t>(
      hmac(key_, fmt::format("token {} {} {}", start_.seed(), digest, token)));
}

std::string Resumption::keep_as(std::size_t answer) const {
  return hmac(key_, fmt::format("keep {} {}", start_.seed(), answer)).substr(0, tag_bytes);
}

// The client's last token is computed again. So the cluster has a token to give even if the answer was
// complete, and that token shows whether the rest will be the same.
std::vector<model::Token> Resumption::usable(std::size_t answer, std::vector<model::Token> kept) const {
  const msg::EventId::Answer& sent = start_.answers(static_cast<int>(answer));
  if (sent.tokens() == 0 || kept.size() < sent.tokens()) return {};
  kept.resize(sent.tokens());
  std::uint64_t digest = 0;
  for (const model::Token token : kept) digest = digest_after(digest, token);
  kept.resize(digest == sent.digest() ? kept.size() - 1 : 0);
  return kept;
}

std::uint32_t digest_of_numerics(const std::string& numerics_ids) {
  return XXH32(numerics_ids.data(), numerics_ids.size(), 0);
}

Ending divergence(const std::string& cause) {
  return {.outcome = Outcome::diverged,
          .reason = fmt::format("The rest of the stream would not be the same, since {}. Send the request "
                                "again without Last-Event-ID.",
                                cause)};
}

}  // namespace baton::http

// The gateway's part in speculative decoding: who shares drafts, and steps that give a request many tokens.
#include <doctest/doctest.h>

#include <set>

#include "actors/front/gateway/gateway.hpp"
#include "actors/front/gateway/histogram.hpp"
#include "actors/front/gateway/http_edge.hpp"
#include "actors/protocol/payload.hpp"
#include "tests/harness/kept_messages.hpp"

namespace baton::actors {
namespace {

class LastSubmit final : public Outbox {
 public:
  explicit LastSubmit(msg::Submit& submit) : submit_(submit) {}
  const msg::Address& self() const override { return msg::Address::default_instance(); }

 private:
  void post(const msg::Address&, MessagePtr message) override {
    submit_ = dynamic_cast<const msg::Submit&>(*message);
  }

  msg::Submit& submit_;
};

// Writes "5 6a 7r2;" for one call with a plain token, an accepted draft, and a token that replaced two
// drafts.
struct Transcriber final : http::Listener {
  void on_drafts(std::vector<http::DraftCounts>&& drafts) override { next_drafts = std::move(drafts); }
  void on_tokens(std::vector<model::SampledToken> tokens) override {
    for (std::size_t index = 0; index < tokens.size(); ++index) {
      const http::DraftCounts drafts = next_drafts.at(index);
      text += std::to_string(tokens[index].token) + (drafts.accepted > 0 ? "a" : "");
      text += (drafts.rejected > 0 ? "r" + std::to_string(drafts.rejected) : "") + " ";
    }
    text.back() = ';';
  }
  void on_ending(http::Ending ending) override {
    text += ending.outcome == http::Outcome::dead_end ? "dead end" : "ended";
  }

  std::vector<http::DraftCounts> next_drafts;
  std::string text;
};

// An edge whose prefix cache is off.
struct UncachedEdge {
  Options options_for(http::Generation generation) {
    edge.submit(std::move(generation), listener);
    return unpack_options(submit.options());
  }
  std::string scope(const std::string& tenant, const std::string& salt, const std::string& cache_scope = "") {
    return options_for({.cache_salt = salt, .tenant = {.name = tenant, .cache_scope = cache_scope}})
        .draft_scope;
  }

  msg::Submit submit;
  std::shared_ptr<Transcriber> listener = std::make_shared<Transcriber>();
  HttpEdge edge{std::make_unique<LastSubmit>(submit), PageHasher("", 16), 0, "secret"};
};

// The token at each position is 100 more than the position.
msg::Token& add_token(msg::Tokens& tokens, std::uint64_t request, int position) {
  msg::Token& token = *tokens.add_tokens() = pack_sampled({.token = 100 + position}, {});
  token.mutable_attempt()->set_request(request);
  token.set_position(position);
  return token;
}

msg::Tokens step_of(int first_position, int count) {
  msg::Tokens tokens;
  for (int index = 0; index < count; ++index) add_token(tokens, 1, first_position + index);
  return tokens;
}

// A gateway that has one request, of up to ten tokens.
struct OneRequest {
  OneRequest() {
    msg::Submit submit;
    submit.set_request(1);
    submit.set_max_new_tokens(10);
    core.on(context, submit);
  }

  KeptMessages context;
  Gateway core{{}, "", {}, 16};
};

TEST_CASE_FIXTURE(UncachedEdge, "a request with no named tenant and no cache_salt shares no drafts") {
  CHECK(scope("", "").empty());
  CHECK(scope("default", "").empty());
  CHECK(scope("default", "", "*").empty());
  CHECK(scope("", http::extra_key_mark + std::string("key")).empty());
}

TEST_CASE_FIXTURE(UncachedEdge, "only requests with the same tenant and salt share drafts") {
  const std::string with_extra_key = std::string("b") + http::extra_key_mark + "key";
  const std::vector scopes{scope("a", ""), scope("a", "b"), scope("ab", ""),  scope("", "ab"),
                           scope("", "a"), scope("b", "b"), scope("", "1:a"), scope("a", with_extra_key)};
  CHECK(std::set(scopes.begin(), scopes.end()).size() == scopes.size());
  for (const std::string& each : scopes) CHECK(each.size() == 32);
  CHECK(UncachedEdge().scope("a", "b") == scopes[1]);
  CHECK(scope("default", "ab") == scopes[3]);
}

TEST_CASE_FIXTURE(UncachedEdge, "tenants that share the cache do not share drafts") {
  CHECK(scope("a", "", "*") != scope("b", "", "*"));
  CHECK(scope("a", "salt", "*") != scope("b", "salt", "*"));
}

TEST_CASE_FIXTURE(UncachedEdge, "a prediction reaches the ranks") {
  CHECK(options_for({.prediction = {7, 8}}).prediction == std::vector<model::Token>{7, 8});
}

TEST_CASE_FIXTURE(UncachedEdge, "a listener gets a step's tokens at once, and none from a dead end on") {
  const auto other = std::make_shared<Transcriber>();
  edge.submit({}, listener);
  edge.submit({}, other);
  msg::Tokens tokens;
  add_token(tokens, 1, 0).set_is_accepted_draft(true);
  add_token(tokens, 1, 1).set_rejected_drafts(2);
  add_token(tokens, 2, 5).set_is_accepted_draft(true);
  mark_dead_end(add_token(tokens, 2, 6));
  add_token(tokens, 2, 7);
  edge.on(tokens);
  CHECK(listener->text == "100a 101r2;");
  CHECK(other->text == "105a;dead end");
}

TEST_CASE_FIXTURE(OneRequest, "the tokens of a step that follow an end token are dropped") {
  msg::Tokens tokens = step_of(0, 5);
  tokens.mutable_tokens(2)->set_is_end(true);
  tokens.mutable_tokens(4)->set_is_end(true);
  core.on(context, tokens);
  CHECK(context.first<msg::Tokens>().tokens_size() == 3);
  CHECK(context.count<msg::Ended>() == 1);
  CHECK(context.first<msg::Ended>().ending().cause() == msg::CAUSE_END_TOKEN);
}

TEST_CASE_FIXTURE(OneRequest, "the tokens of a step that exceed max_new_tokens are dropped") {
  core.on(context, step_of(0, 64));
  CHECK(context.first<msg::Tokens>().tokens_size() == 10);
  CHECK(context.first<msg::Ended>().ending().cause() == msg::CAUSE_LENGTH);
  CHECK(core.summary().vitals().requests().counts().output_tokens() == 10);
}

TEST_CASE_FIXTURE(OneRequest, "the tokens of a step share its time in the histogram of gaps") {
  core.on(context, step_of(0, 1));
  context.advance(std::chrono::milliseconds(100));
  core.on(context, step_of(1, 4));
  const msg::Histogram gaps = core.summary().vitals().requests().inter_token();
  CHECK(gaps.counts(static_cast<int>(std::ranges::find(latency_bounds, 0.03) - latency_bounds.begin())) == 4);
  CHECK(gaps.sum() == doctest::Approx(0.1));
}

}  // namespace
}  // namespace baton::actors

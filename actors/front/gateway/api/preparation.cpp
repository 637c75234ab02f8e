#include "actors/front/gateway/api/preparation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "model/text/template/jinja/template_time.hpp"

namespace baton::http {
namespace {

// Each answer takes a copy of its compiled grammar to the ranks.
constexpr std::size_t max_grammar_bytes = 128 << 20;
// A longer grammar is not tried in the quick lane.
constexpr std::size_t longest_quick_tag = 32 << 10;

// If the tools are too many for a grammar and are not strict, the grammar is loosened: first it drops their
// schemas, and then, unless a call is forced, their names. The reply's parser still reports only complete
// calls. Returns false if a compile was cut short, and may then be called again.
bool compile_grammar(Options& options, const model::GrammarService& compiler,
                     const model::CompileTerms& terms) {
  for (; !options.structural_tag.empty(); options.structural_tag = std::exchange(options.looser_tag, {})) {
    const bool is_last_resort = options.needs_grammar && options.looser_tag.empty();
    try {
      std::optional<std::string> grammar = compiler.compile(options.structural_tag, terms);
      if (!grammar) return false;
      if (!is_last_resort && grammar->size() * options.samples > max_grammar_bytes) continue;
      options.generation.logits_options.grammar = std::move(*grammar);
      options.looser_tag.clear();
    } catch (const model::GrammarError&) {
      if (is_last_resort) throw;
    }
  }
  return true;
}

// Whether compile_grammar() would answer from the compiler's cache.
bool is_grammar_known(const Options& options, const model::GrammarService& compiler,
                      const std::string& scope) {
  if (options.structural_tag.empty()) return true;
  const std::optional<std::size_t> bytes = compiler.known_size(options.structural_tag, scope);
  if (!bytes) return false;
  const bool is_usable = *bytes > 0 && *bytes * options.samples <= max_grammar_bytes;
  return is_usable || options.looser_tag.empty() ||
         compiler.known_size(options.looser_tag, scope).has_value();
}

ApiError error_for(const model::GrammarError& error) {
  const std::string cause = excerpt(error.what());
  if (!error.field().empty())
    return unsupported_field(error.field(), cause + ", so leave that out, or set 'strict' to false");
  return {400, "invalid_grammar", "The request's schema, tools or grammar cannot be used: " + cause};
}

std::size_t bytes_of(const Options& options) {
  const model::LogitsOptions& logits = options.generation.logits_options;
  std::size_t bytes = sizeof(options) + options.structural_tag.size() + options.looser_tag.size() +
                      logits.grammar.size() + logits.biases.size() * sizeof(model::TokenLogprob);
  bytes += options.generation.prediction.capacity() * sizeof(model::Token);
  for (const std::string& stop : options.text.stop) bytes += sizeof(stop) + stop.size();
  return bytes;
}

// With its answers while they have no tokens, and with the logprobs of its prompt, which come all at once.
std::size_t bytes_of(const Question& question) {
  constexpr std::size_t bytes_of_an_answer = 2 << 10;
  const Prompt& prompt = question.prompt;
  std::size_t each = bytes_of_an_answer;
  if (const auto top = question.options->generation.sampling.top_logprobs; top && question.report_from)
    each += (prompt.tokens.size() - *question.report_from) *
            (sizeof(model::SampledToken) + 2 * *top * sizeof(model::TokenLogprob));
  return prompt.tokens.capacity() * sizeof(model::Token) + (prompt.text ? prompt.text->size() : 0) +
         (prompt.keys ? prompt.keys->keys.size() : 0) + each * question.options->samples;
}

}  // namespace

void Preparation::prepare(Done done, bool is_known) {
  const auto after_reading = [this, done = std::move(done)](const std::optional<ApiError>& error) {
    if (error || !recall_) return done(error);
    recall_->start(go_on(), [this, done](const std::optional<ApiError>& failure) {
      failure ? done(failure) : start_again(done, recall_->bytes());
    });
  };
  start(after_reading, is_known);
}

std::optional<WorkerJob::Next> Preparation::work_in(Lane lane) {
  try {
    if (lane < Lane::quick_grammars) {
      if (!read(lane)) return std::nullopt;
      if (const std::optional<Next> next = lane_for_grammars()) return next;
    }
    if (compile(lane)) return std::nullopt;
    const std::optional<Next> next = lane_for_grammars();
    return Next{Lane::slow_grammars, next ? next->work : Work()};
  } catch (const model::GrammarError& error) {
    throw request_.field_names.rename(error_for(error));
  }
}

bool Preparation::read(Lane lane) {
  std::string body = take_body();
  Json document = http::read_body(body, services_.model.served, api_);
  if (api_ == Api::responses && !recall_) {
    if (References references = references_in(Fields(document)); !references.empty()) {
      recall_.emplace(services_, std::move(references), body.size());
      put_back(std::move(body));
      return false;
    }
  }
  read_body(std::exchange(body, {}), std::move(document), lane);
  for (Question& question : request_.questions) {
    const Generation& generation = question.options->generation;
    question.prompt.keys =
        services_.cluster.hash_prompt(question.prompt.tokens, services_.tenant, generation.cache_salt);
  }
  hold_request();
  return true;
}

Recalled Preparation::read_recalled() {
  Recalled recalled;
  if (!recall_) return recalled;
  recall_->end_reserve();
  const auto read_items = [this](const StoredText& stored) {
    const std::size_t before = held();
    hold(before + stored.bytes());
    const std::string items = stored.text();
    hold(before + bytes_to_read(items, services_.model.served));
    return read_stored_items(items, services_.model.served);
  };
  if (recall_->conversation()) recalled.conversation = read_items(*recall_->conversation());
  for (const StoredTextPtr& output : recall_->outputs()) {
    for (Json& item : read_items(*output)) recalled.outputs.push_back(std::move(item));
  }
  return recalled;
}

// A template may write the date into the prompt, so a resumed stream's is rendered as of its first time.
void Preparation::read_body(const std::string& body, Json document, Lane lane) {
  body_bytes_ = body.size();
  // So no other tenant can resume the stream, or fetch its kept tokens.
  const std::string secret = services_.settings.stream_secret + services_.tenant.name;
  model::TemplateTime time = model::TemplateTime::now();
  if (!last_event_id_.empty()) {
    const msg::EventId& start = resumption_.emplace(secret, api_, body, last_event_id_).start();
    time = {start.time(), start.utc_offset()};
  }
  const model::TemplateTime::Scope scope(time);
  request_ = read_request(api_, std::move(document), read_recalled(),
                          {services_, go_on(), services_.workers.has_spare_time(lane)});
  if (recall_ && request_.responses.stores) request_.earlier_items = recall_->conversation();
  if (!request_.delivery.is_resumable) return;
  std::size_t answers = 0;
  for (const Question& question : request_.questions) answers += question.options->samples;
  if (answers > max_resumable_answers)
    throw invalid_field("resumable", fmt::format("allows {} answers in a request, and this has {}",
                                                 max_resumable_answers, answers));
  if (!resumption_) resumption_.emplace(secret, api_, body, "").begin(name_, time.seconds, time.utc_offset);
  resumption_->bind(request_);
  resumption_->check_numerics(services_.cluster.numerics_ids());
}

// Nothing if every grammar is in the compiler's cache.
std::optional<WorkerJob::Next> Preparation::lane_for_grammars() const {
  const auto unknown = std::ranges::find_if_not(request_.questions, [this](const Question& question) {
    return is_grammar_known(*question.options, services_.model.grammars, services_.tenant.scoped(""));
  });
  if (unknown == request_.questions.end()) return std::nullopt;
  const std::string& tag = unknown->options->structural_tag;
  const bool has_one_grammar = request_.questions.front().options == request_.questions.back().options;
  const Lane lane =
      has_one_grammar && tag.size() <= longest_quick_tag ? Lane::quick_grammars : Lane::slow_grammars;
  return Next{
      lane,
      {.key = has_one_grammar ? services_.known_prefixes.fingerprint(services_.tenant.scoped(tag)) : 0,
       .rank = static_cast<int>(std::bit_width(tag.size()))}};
}

bool Preparation::compile(Lane lane) {
  const model::CompileTerms terms{
      .is_quick = lane != Lane::slow_grammars, .go_on = go_on(), .scope = services_.tenant.scoped("")};
  std::size_t bytes = 0;
  for (const Question& question : request_.questions) {
    Options& options = *question.options;
    if (!compile_grammar(options, services_.model.grammars, terms)) return false;
    bytes += options.generation.logits_options.grammar.size() * options.samples;
    if (bytes > max_grammar_bytes)
      throw model::GrammarError(
          fmt::format("for this many answers it takes more than {} MiB", max_grammar_bytes >> 20));
  }
  if (bytes > 0) hold_request();
  return true;
}

void Preparation::hold_request() {
  // The tools' schemas are kept for the reply's parser.
  std::size_t bytes = request_.expectation.tools.empty() ? 0 : 4 * body_bytes_;
  const ResponsesRequest& responses = request_.responses;
  // A stream repeats the settings in its first two events at once, and they are copied to the connection.
  bytes += responses.input_items.size() +
           5 * (responses.lasting_settings.size() + responses.other_settings.size());
  const Options* counted = nullptr;
  for (const Question& question : request_.questions) {
    bytes += bytes_of(question);
    if (std::exchange(counted, question.options.get()) != question.options.get()) bytes += bytes_of(*counted);
  }
  hold(bytes);
}

}  // namespace baton::http

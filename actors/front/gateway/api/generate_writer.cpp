// Writes the answers of SGLang's /generate. Unless the config says otherwise, each event repeats the answer
// so far.
#include <fmt/format.h>

#include <iterator>
#include <utility>

#include "actors/front/gateway/api/writer.hpp"
#include "actors/front/gateway/http/json_text.hpp"

namespace baton::http {
namespace {

class GenerateWriter final : public Writer {
 public:
  GenerateWriter(const Subject& subject, bool is_incremental)
      : subject_(subject), is_incremental_(is_incremental), outputs_(subject.answers.size()) {}

  void add(std::size_t index, const Piece& piece) override {
    Output& output = outputs_[index];
    if (top_logprobs(index)) add_logprobs(piece.is_prompt ? output.input : output.output, piece);
    if (piece.is_prompt) return;
    add_text(output, piece.text);
    append_item(output.ids, std::to_string(piece.sampled.token));
  }

  void close(std::size_t index) override {
    add_text(outputs_[index], subject_.answers[index].tail().text);
    outputs_[index].is_closed = true;
  }

  std::size_t kept_bytes(std::size_t index) const override {
    const Output& kept = outputs_[index];
    return kept.text.size() + kept.ids.size() + kept.input.chosen.size() + kept.input.top.size() +
           kept.output.chosen.size() + kept.output.top.size();
  }

  // A client that lags gets one event for all that it has missed, and the last token comes with the finish.
  void write_event(std::string& out, std::size_t index) override {
    const Answer& answer = subject_.answers[index];
    const bool more_follows = answer.has_piece() || answer.has_last_token() || answer.finished();
    if (more_follows && !outputs_[index].is_closed) return;
    out += "data: ";
    write_output(out, index);
    out += "\n\n";
    if (is_incremental_ || outputs_[index].is_closed) outputs_[index] = {};
  }

  void skip_event(std::size_t index) override {
    if (is_incremental_ || outputs_[index].is_closed) outputs_[index] = {};
  }

  void write_last_events(std::string& out) const override { out += "data: [DONE]\n\n"; }

  void write_document(std::string& out) override {
    if (!subject_.request.delivery.is_batch) return write_output(out, 0);
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      out += index == 0 ? '[' : ',';
      write_output(out, index);
    }
    out += ']';
  }

 private:
  // Two JSON lists without their brackets, each with an item for each token.
  struct Logprobs {
    std::string chosen;
    std::string top;
  };

  // Kept as JSON, so that repeating it is only a copy.
  struct Output {
    std::string text;
    std::string ids;
    Logprobs input;
    Logprobs output;
    bool is_closed = false;
  };

  static void add_text(Output& output, const std::string& text) {
    const std::string quoted = json_string(text);
    output.text.append(quoted, 1, quoted.size() - 2);
  }

  std::optional<int> top_logprobs(std::size_t index) const {
    return subject_.answers[index].question().options->generation.sampling.top_logprobs;
  }

  std::string triple(std::string_view logprob, model::Token token) const {
    const bool with_text = subject_.request.delivery.text_in_logprobs;
    return fmt::format("[{},{},{}]", logprob, token,
                       with_text ? json_string(subject_.model.tokenizer.bytes_of(token)) : "null");
  }

  void add_logprobs(Logprobs& logprobs, const Piece& piece) const {
    const model::SampledToken& sampled = piece.sampled;
    append_item(logprobs.chosen,
                triple(piece.is_scored ? json_logprob(sampled.logprob) : "null", sampled.token));
    std::string top;
    for (const model::TokenLogprob& entry : sampled.top) {
      append_item(top, triple(json_logprob(entry.logprob), entry.token));
    }
    append_item(logprobs.top, piece.is_scored ? "[" + top + "]" : "null");
  }

  void write_output(std::string& out, std::size_t index) const {
    const Delivery& delivery = subject_.request.delivery;
    const Output& output = outputs_[index];
    fmt::format_to(std::back_inserter(out), R"({{"text":"{}","output_ids":[{}],"meta_info":{{)", output.text,
                   output.ids);
    write_counts(out, index);
    write_logprobs(out, index);
    out += delivery.stream && delivery.is_batch ? fmt::format(R"(}},"index":{}}})", index) : "}}";
  }

  void write_counts(std::string& out, std::size_t index) const {
    const Answer& answer = subject_.answers[index];
    const bool is_closed = outputs_[index].is_closed;
    fmt::format_to(std::back_inserter(out),
                   R"("id":{},"finish_reason":{},"prompt_tokens":{},"completion_tokens":{},)"
                   R"("cached_tokens":{},{},"num_retractions":{},"weight_version":"default")",
                   json_string(id(index)), is_closed ? finish_reason(answer) : "null",
                   answer.question().prompt.tokens.size(), answer.tokens_taken(), answer.cached().total(),
                   cached_tokens_details(answer.cached()), answer.retries());
    if (!is_closed) return;
    const std::chrono::duration<double> latency = std::chrono::steady_clock::now() - subject_.arrival;
    out += fmt::format(R"(,"e2e_latency":{})", latency.count());
    write_drafts(out, answer);
  }

  // As in SGLang, an answer that had no drafts has none of these fields.
  static void write_drafts(std::string& out, const Answer& answer) {
    const int accepted = answer.drafts().accepted;
    const int proposed = accepted + answer.drafts().rejected;
    if (proposed == 0) return;
    const int steps = std::max(answer.decode_steps(), 1);
    fmt::format_to(std::back_inserter(out),
                   R"(,"spec_accept_rate":{},"spec_accept_length":{},"spec_num_correct_drafts":{},)"
                   R"("spec_num_proposed_drafts":{},"spec_verify_ct":{})",
                   static_cast<double>(accepted) / proposed,
                   static_cast<double>(answer.tokens_taken()) / steps, accepted, proposed, steps);
  }

  void write_logprobs(std::string& out, std::size_t index) const {
    const Output& output = outputs_[index];
    if (!top_logprobs(index)) return;
    fmt::format_to(std::back_inserter(out), R"(,"input_token_logprobs":[{}],"output_token_logprobs":[{}])",
                   output.input.chosen, output.output.chosen);
    if (top_logprobs(index) == 0) return;
    fmt::format_to(std::back_inserter(out), R"(,"input_top_logprobs":[{}],"output_top_logprobs":[{}])",
                   output.input.top, output.output.top);
  }

  std::string id(std::size_t index) const {
    const std::string& own = subject_.answers[index].question().id;
    if (!own.empty()) return own;
    return outputs_.size() == 1 ? subject_.name : fmt::format("{}-{}", subject_.name, index);
  }

  static std::string finish_reason(const Answer& answer) {
    if (answer.finished() == Finish::stop) {
      return fmt::format(R"({{"type":"stop","matched":{}}})", answer.matched());
    }
    if (answer.finished() == Finish::length) {
      return fmt::format(R"({{"type":"length","length":{}}})", answer.tokens_taken());
    }
    return R"({"type":"abort","message":"Aborted by /abort_request.","status_code":null,"err_type":null})";
  }

  const Subject subject_;
  bool is_incremental_;
  std::vector<Output> outputs_;
};

}  // namespace

std::unique_ptr<Writer> make_generate_writer(const Subject& subject, bool is_incremental) {
  return std::make_unique<GenerateWriter>(subject, is_incremental);
}

}  // namespace baton::http

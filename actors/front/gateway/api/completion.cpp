#include "actors/front/gateway/api/completion.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "actors/front/gateway/api/request.hpp"

namespace baton::http {
namespace {

// Each answer takes a copy of its compiled grammar to the ranks.
constexpr std::size_t max_grammar_bytes = 128 << 20;

// If the tools are too many for a grammar and are not strict, the grammar is loosened: first it drops their
// schemas, and then, unless a call is forced, their names. The reply's parser still reports only complete
// calls.
std::string compile_grammar(Options& options, const model::GrammarService& compiler) {
  while (!options.structural_tag.empty()) {
    const std::string tag = std::exchange(options.structural_tag, std::exchange(options.looser_tag, {}));
    if (options.needs_grammar && options.structural_tag.empty()) return compiler.compile(tag);
    try {
      std::string grammar = compiler.compile(tag);
      if (grammar.size() * options.samples > max_grammar_bytes) continue;
      options.structural_tag.clear();
      return grammar;
    } catch (const model::GrammarError&) {
      continue;
    }
  }
  return {};
}

// Whether compile_grammar() would answer from the compiler's cache.
bool is_grammar_known(const Options& options, const model::GrammarService& compiler) {
  if (options.structural_tag.empty()) return true;
  const std::optional<std::size_t> bytes = compiler.known_size(options.structural_tag);
  if (!bytes) return false;
  const bool is_usable = *bytes > 0 && *bytes * options.samples <= max_grammar_bytes;
  return is_usable || options.looser_tag.empty() || compiler.known_size(options.looser_tag).has_value();
}

}  // namespace

// Carries the cluster's news of one answer to the I/O thread.
class Completion::Relay final : public Listener {
 public:
  Relay(std::shared_ptr<Completion> completion, std::size_t index)
      : completion_(std::move(completion)), index_(index) {}

  void on_cached(CachedTokens cached) override {
    post([cached](Batch& batch, std::size_t index) { batch.answers()[index].set_cached(cached); });
  }

  void on_retries(int retries) override {
    post([retries](Batch& batch, std::size_t index) { batch.answers()[index].set_retries(retries); });
  }

  void on_prompt_scores(std::vector<model::SampledToken>&& scores) override {
    post([scores = std::move(scores)](Batch& batch, std::size_t index) mutable {
      batch.answers()[index].set_prompt_scores(std::move(scores));
    });
  }

  void on_tokens(std::vector<model::SampledToken> tokens) override {
    post([tokens = std::move(tokens)](Batch& batch, std::size_t index) mutable {
      batch.add_tokens(index, std::move(tokens));
    });
  }

  void on_ending(Ending ending) override {
    post([ending = std::move(ending)](Batch& batch, std::size_t index) { batch.end(index, ending); });
  }

 private:
  template <class Change>
  void post(Change change) const {
    completion_->services_.post([self = completion_, index = index_, change = std::move(change)]() mutable {
      if (self->channel_ == nullptr) return;
      change(*self->batch_, index);
      self->responder_->note(index);
      self->respond_soon();
    });
  }

  std::shared_ptr<Completion> completion_;
  std::size_t index_;
};

Completion::Completion(std::string name, Services services, Channel& channel)
    : name_(std::move(name)), services_(std::move(services)), channel_(&channel) {}

void Completion::start(Api api, Request request, WorkerPool& readers, WorkerPool& compilers) {
  client_id_ = request.client_id;
  const auto shared = std::make_shared<Request>(std::move(request));
  run_on(readers, "to be tokenized", [this, api, shared, &compilers] {
    request_ = read_request(api, shared->body, services_.model, services_.cluster);
    const auto is_quick = [this](const Question& question) {
      return is_grammar_known(*question.options, services_.model.grammars);
    };
    if (std::ranges::all_of(request_.questions, is_quick)) return compile();
    run_on(compilers, "for a grammar to be compiled", [this] { compile(); });
  });
}

// Runs `work` on a worker thread. An exception from it becomes the error response.
void Completion::run_on(WorkerPool& workers, std::string_view task, std::function<void()> work) {
  const auto refuse_later = [self = shared_from_this()](const ApiError& error) {
    self->services_.post([self, error] { self->refuse(error); });
  };
  const auto job = [this, task, work = std::move(work), refuse_later] {
    try {
      check_patience(task);
      work();
    } catch (const ApiError& error) {
      refuse_later(error);
    } catch (const model::GrammarError& error) {
      const std::string cause = excerpt(error.what());
      refuse_later(
          error.field().empty()
              ? ApiError(400, "invalid_grammar",
                         "The request's schema, tools or grammar cannot be used: " + cause)
              : unsupported_field(error.field(), cause + ", so leave that out, or set 'strict' to false"));
    } catch (const std::exception& error) {
      refuse_later(ApiError(Ending{.outcome = Outcome::failed, .reason = error.what()}));
    }
  };
  if (workers.try_run(job)) return;
  refuse_later(
      overloaded(fmt::format("{} requests are waiting {}.", services_.settings.limits.backlog, task)));
}

void Completion::check_patience(std::string_view task) const {
  if (abandoned_ || age() > services_.settings.limits.backlog_time) {
    throw overloaded(fmt::format("The request waited too long {}.", task));
  }
}

void Completion::compile() {
  std::size_t bytes = 0;
  for (const Question& question : request_.questions) {
    Options& options = *question.options;
    std::string& grammar = options.generation.logits_options.grammar;
    if (!options.structural_tag.empty()) {
      check_patience("for its grammars to be compiled");
      grammar = compile_grammar(options, services_.model.grammars);
    }
    bytes += grammar.size() * options.samples;
    if (bytes > max_grammar_bytes) {
      throw model::GrammarError(
          fmt::format("for this many answers it takes more than {} MiB", max_grammar_bytes >> 20));
    }
  }
  services_.post([self = shared_from_this()] { self->submit(); });
}

void Completion::submit() {
  if (channel_ == nullptr || channel_->client_left()) return;  // The connection reports the hang-up.
  const auto& deadline = request_.questions.front().options->generation.deadline;
  if (deadline && age() >= *deadline) {
    refuse(ApiError({.outcome = Outcome::timed_out, .reason = "The deadline passed during tokenization."}));
    return;
  }
  if (client_id_.empty()) client_id_ = printable(request_.id + request_.questions.front().id);
  batch_.emplace(request_, Batch::Origin{name_, client_id_, arrival_}, services_.model.tokenizer,
                 services_.cluster,
                 [this](std::size_t index) { return std::make_shared<Relay>(shared_from_this(), index); });
  responder_.emplace(*batch_, make_writer(), request_.delivery.stream);
  for (const std::optional<std::string>& id : early_aborts_) abort_answers(id);
  if (std::ranges::all_of(batch_->answers(),
                          [](const Answer& answer) { return answer.finished().has_value(); })) {
    log_ending("cancelled", "submitted=false");
  }
  batch_->submit_more();
  if (!early_aborts_.empty()) respond();
}

std::unique_ptr<Writer> Completion::make_writer() {
  const Subject subject{request_, batch_->answers(), services_.model, name_, arrival_};
  if (request_.api == Api::generate) {
    return make_generate_writer(subject, services_.settings.incremental_generate);
  }
  return request_.api == Api::chat ? make_chat_writer(subject) : make_completions_writer(subject);
}

void Completion::abort(const std::optional<std::string>& id) {
  if (channel_ == nullptr) return;
  if (!batch_) {
    early_aborts_.insert(id);
    return;
  }
  abort_answers(id);
  batch_->submit_more();
  respond();
}

void Completion::abort_answers(const std::optional<std::string>& id) {
  for (std::size_t index = 0; index < batch_->answers().size(); ++index) {
    if (id && !goes_by(index, *id)) continue;
    batch_->abort(index);
    responder_->note(index);
  }
}

bool Completion::goes_by(std::size_t index, const std::string& id) {
  return id == name_ || id == request_.id || id == batch_->answers()[index].question().id ||
         id == fmt::format("{}-{}", name_, index);
}

// Ends a request that never reached the cluster.
void Completion::refuse(const ApiError& error) {
  if (channel_ == nullptr) return;
  if (error.status() == 429 || error.status() >= 500) {
    log_ending(error.code() == "timed_out" ? "deadline" : error.code(),
               fmt::format("status={} reason={:?}", error.status(), std::string_view(error.what())));
  } else {  // The error's message may repeat the client's text, so it is not logged.
    log_ending("invalid",
               fmt::format("status={} code={} param={:?}", error.status(), error.code(), error.param()));
  }
  send_error(*std::exchange(channel_, nullptr), error);
}

void Completion::log_ending(std::string_view cause, std::string_view details) const {
  services_.cluster.count_turned_away(cause);
  const std::string client = client_id_.empty() ? "" : fmt::format(" client_id={:?}", client_id_);
  spdlog::info("request {} ended: cause={} {}{}", name_, cause, details, client);
}

std::chrono::milliseconds Completion::age() const {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - arrival_);
}

void Completion::on_hang_up() {
  if (std::exchange(channel_, nullptr) == nullptr) return;
  abandoned_ = true;
  batch_ ? batch_->cancel_all(CancelCause::hang_up) : log_ending("hang_up", "submitted=false");
}

void Completion::on_tick() {
  const std::chrono::milliseconds interval = services_.settings.keep_alive_interval;
  if (channel_ != nullptr && responder_ && interval.count() > 0) responder_->keep_alive(*channel_, interval);
}

void Completion::respond() {
  if (channel_ == nullptr || !responder_ || has_turn_coming_) return;
  const Responder::Next next = responder_->take_turn(*channel_);
  if (next == Responder::Next::done) channel_ = nullptr;
  if (next == Responder::Next::another_turn) respond_soon();
}

// Responds after all the tasks that are already posted. So the busier this thread is, the more tokens share
// one write.
void Completion::respond_soon() {
  if (std::exchange(has_turn_coming_, true)) return;
  services_.post([self = shared_from_this()] {
    self->has_turn_coming_ = false;
    self->respond();
  });
}

}  // namespace baton::http

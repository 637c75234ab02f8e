#include "actors/cli/bench/clients.hpp"

#include <algorithm>

#include "actors/cli/bench/openai.hpp"

namespace baton::bench {
namespace {

constexpr double longest_wait = 0.1;

// A generator that has fallen behind must still read its answers, or their times would be wrong too.
constexpr int most_sends_in_a_step = 64;

}  // namespace

Clients::Clients(const Options& options, const Workload& workload, std::string model, HttpPool& pool)
    : options_(options), workload_(workload), model_(std::move(model)), pool_(pool), prompts_(options) {}

void Clients::step() {
  pool_.wait(next_due() - now());
  give_up_due();
  send_due();
}

bool Clients::done() const {
  return arrived_ >= workload_.arrivals.size() && waiting_.empty() && open_.empty();
}

Result Clients::finish() {
  const bool interrupted = !done();
  while (!open_.empty()) hang_up(open_.begin()->first, Outcome::interrupted);
  return {.model = model_,
          .phases = workload_.phases,
          .seconds = interrupted ? now() : std::max(now(), workload_.seconds),
          .interrupted = interrupted,
          .tries = {std::move_iterator(tries_.begin()), std::move_iterator(tries_.end())},
          .token_gaps = std::move(token_gaps_)};
}

double Clients::now() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

double Clients::next_due() const {
  double due = now() + longest_wait;
  if (arrived_ < workload_.arrivals.size()) due = std::min(due, workload_.arrivals[arrived_].at);
  if (!waiting_.empty()) due = std::min(due, waiting_.begin()->first);
  if (options_.patience && next_to_time_out_ < tries_.size()) {
    due = std::min(due, tries_[next_to_time_out_].sent + *options_.patience);
  }
  return due;
}

void Clients::arrive(Arrival arrival) {
  const double at = arrival.at;
  const int number = static_cast<int>(arrived_++);
  waiting_.emplace(at, Client{.number = number, .arrival = std::move(arrival), .first_planned = at});
}

void Clients::send_due() {
  const double time = now();
  const std::vector<Arrival>& arrivals = workload_.arrivals;
  while (arrived_ < arrivals.size() && arrivals[arrived_].at <= time) arrive(arrivals[arrived_]);
  for (int count = 0; count < most_sends_in_a_step; ++count) {
    if (waiting_.empty() || waiting_.begin()->first > time) return;
    auto due = waiting_.extract(waiting_.begin());
    send(std::move(due.mapped()), due.key());
  }
}

void Clients::send(Client client, double planned) {
  const char* route = options_.uses_chat() ? "chat/completions" : "completions";
  HttpRequest request{.url = chat::api_url(options_.url, route),
                      .body = body_of(client),
                      .timeout_seconds = options_.timeout};
  const std::size_t id = tries_.size();
  tries_.push_back({.client = client.number,
                    .turn = client.turn,
                    .attempt = client.attempt,
                    .asked_prompt_tokens = client.history_tokens + client.arrival.prompt_tokens,
                    .asked_output_tokens = client.arrival.output_tokens,
                    .first_planned = client.first_planned,
                    .planned = planned,
                    .sent = now()});
  open_.emplace(id, OpenTry{std::move(client), Answer(tries_.back(), token_gaps_)});
  Answer* answer = &open_.at(id).answer;
  request.on_bytes = [this, answer](int status, std::string_view bytes) {
    return answer->receive(status, bytes, now());
  };
  request.on_end = [this, answer, id](const HttpEnding& ending) {
    answer->end(ending, now());
    move_on(id);
  };
  pool_.start(id, std::move(request));
}

std::string Clients::body_of(const Client& client) const {
  const RequestSettings settings{model_, client.arrival.output_tokens, !options_.allow_eos};
  if (options_.token_ids) {
    return request_body(settings, prompts_.token_ids(client.arrival, client.number, client.turn));
  }
  const std::string text = prompts_.text(client.arrival, client.number, client.turn);
  if (!options_.uses_chat()) return request_body(settings, text);
  std::vector<chat::Message> messages = client.history;
  messages.push_back({"user", text});
  return request_body(settings, messages);
}

void Clients::give_up_due() {
  if (!options_.patience) return;
  for (; next_to_time_out_ < tries_.size(); ++next_to_time_out_) {
    const Try& record = tries_[next_to_time_out_];
    if (record.first_token || !open_.contains(next_to_time_out_)) continue;
    if (now() < record.sent + *options_.patience) return;
    hang_up(next_to_time_out_, Outcome::gave_up);
  }
}

void Clients::hang_up(std::size_t id, Outcome outcome) {
  pool_.hang_up(id);
  open_.at(id).answer.close(outcome, now());
  move_on(id);
}

// Decides what the client of a try that has just ended does next.
void Clients::move_on(std::size_t id) {
  auto node = open_.extract(id);
  Client& client = node.mapped().client;
  const Try& record = tries_[id];
  ++ended_[record.outcome];
  if (record.outcome == Outcome::completed) {
    if (client.turn == options_.turns) return leave(record.ended);
    return take_next_turn(std::move(client), record, node.mapped().answer.text());
  }
  if (record.outcome == Outcome::rejected || client.attempt > options_.retries) {
    // The pause keeps a closed loop from spinning on a server that is down.
    return leave(retry_time(record));
  }
  ++client.attempt;
  waiting_.emplace(retry_time(record), std::move(client));
}

void Clients::take_next_turn(Client client, const Try& record, const std::string& answer) {
  client.history.push_back({"user", prompts_.text(client.arrival, client.number, client.turn)});
  client.history.push_back({"assistant", answer});
  client.history_tokens = record.asked_prompt_tokens + record.usage.output_tokens;
  ++client.turn;
  client.attempt = 1;
  const double at = record.ended + options_.think_time;
  client.first_planned = at;
  waiting_.emplace(at, std::move(client));
}

// In a closed loop, a new client takes the place of one that leaves.
void Clients::leave(double at) {
  const int number = static_cast<int>(arrived_);
  if (options_.concurrency == 0 || number >= options_.requests.value_or(most_requests)) return;
  if (at < options_.arrival_seconds()) arrive(draw_arrival(options_, number, at));
}

double Clients::retry_time(const Try& record) const {
  const bool is_told = record.retry_after && !options_.ignore_retry_after;
  return record.ended + (is_told ? *record.retry_after : options_.retry_delay);
}

}  // namespace baton::bench

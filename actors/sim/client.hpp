// A simulated user, who may hang up at any point and may try again.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/sim/site.hpp"

namespace baton::sim {

struct Habits {
  int retries = 0;
  std::optional<Duration> patience;  // For each try.
  std::optional<int> leaves_after_tokens;
  std::optional<Duration> first_token_patience;
  Duration retry_delay{};          // After it hung up.
  bool obeys_retry_after = false;  // Otherwise it comes back any time until then.
  int further_turns = 0;           // In each, the prompt is the last one and its answer.
  Duration preparation{};          // The time that the gateway's worker takes for each try.
  double predicted_share = 1;      // As in Preparation.
  bool has_known_text = false;     // The gateway then leaves its refusal to the admission queue.
  // It stops reading this long after each submission, for this long.
  std::optional<Duration> pauses_after;
  Duration pauses_for{};
  bool is_dropped_when_paused = false;  // At the end of its pause, as the gateway drops a slow reader.
  bool resumes = false;                 // If its gateway dies, it goes on at another.
  bool is_traced = false;               // It asks for the timeline that spans are made of.
  std::optional<std::string> gateway;   // The node that it asks, as in addresses. Otherwise any.
};

class Client final : public http::Listener, public std::enable_shared_from_this<Client> {
 public:
  Client(World& world, Site& site, const Scenario& scenario, http::Generation request, Habits habits);

  // Waits until there is a gateway, as a connection does in the node's socket.
  void ask();
  // Says so twice.
  void hang_up();
  void set_paused(bool is_paused);

  // It will not ask again, and no answer is on its way to it.
  bool is_done() const;
  // The same, and if so it frees its prompt.
  bool forget_if_done();
  // Of its last try. Unset if it hung up, or the front died.
  const std::optional<http::Ending>& ending() const { return ending_; }
  const std::vector<model::Token>& prompt() const { return request_.prompt; }
  const std::vector<model::Token>& tokens() const { return tokens_; }
  Duration first_token_took() const { return first_token_took_; }

 private:
  Front* choose_front();
  void watch_front();
  void resume();
  void prepare();
  void submit(Duration waited);
  void refuse(http::Ending ending);
  void turn_away(http::TurnedAway turned_away);
  void end_pause();
  // Does nothing if the try is over by then.
  void later_in_this_try(Duration delay, Action action);
  void on_group(std::uint32_t tag) override { group_ = tag; }
  void on_tokens(std::vector<model::SampledToken> tokens) override;
  void on_ending(http::Ending ending) override;
  void try_again_after(Duration delay);
  void take_next_turn();

  Clock& clock_;
  Random& random_;
  Site& site_;
  const Scenario& scenario_;
  http::Generation request_;
  Habits habits_;
  int tries_ = 0;
  bool will_ask_ = true;
  Front* front_ = nullptr;  // Set while it waits for that one.
  Time asked_at_{};
  Duration first_token_took_{};
  std::shared_ptr<Preparation> preparation_;  // Until it is submitted.
  http::StreamId stream_{};
  std::uint32_t group_ = 0;
  std::vector<model::Token> tokens_;
  std::optional<http::Ending> ending_;
};

// It ignores end tokens, so it gets `max_new_tokens`.
http::Generation plain_request(std::string name, int prompt_tokens, int max_new_tokens, Random& random);

// Requests of one topic have the shorter of their first `tokens` in common.
void start_with_topic(http::Generation& request, int topic, int tokens);

// Any request that the gateway would let through.
http::Generation random_request(std::string name, const Scenario& scenario, Random& random);
Habits random_habits(const Scenario& scenario, Random& random);

}  // namespace baton::sim

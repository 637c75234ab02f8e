// Simulates the clients of a run: each arrives, waits, gives up, retries and takes its next turn.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "actors/cli/bench/answer.hpp"
#include "actors/cli/bench/prompt.hpp"
#include "actors/cli/bench/result.hpp"
#include "actors/cli/bench/workload.hpp"
#include "actors/cli/client/chat_client.hpp"
#include "actors/cli/client/http_pool.hpp"

namespace baton::bench {

class Clients {
 public:
  // The run's clock starts here. The references must outlive this object.
  Clients(const Options& options, const Workload& workload, std::string model, HttpPool& pool);

  // Sends the requests that are due and handles the responses that have come. Waits for a tenth of a second
  // at most.
  void step();
  bool done() const;

  // Hangs up on whatever is still open, and hands over the records.
  Result finish();

  double now() const;
  std::size_t sent() const { return tries_.size(); }
  std::size_t open() const { return open_.size(); }
  const ByOutcome<int>& ended() const { return ended_; }

 private:
  struct Client {
    int number = 0;
    Arrival arrival;
    int turn = 1;
    int attempt = 1;
    double first_planned = 0;
    std::vector<chat::Message> history;
    int history_tokens = 0;
  };

  struct OpenTry {
    Client client;
    Answer answer;
  };

  void arrive(Arrival arrival);
  void send_due();
  void send(Client client, double planned);
  std::string body_of(const Client& client) const;
  void give_up_due();
  void hang_up(std::size_t id, Outcome outcome);
  void move_on(std::size_t id);
  void take_next_turn(Client client, const Try& record, const std::string& answer);
  void leave(double at);
  double retry_time(const Try& record) const;
  double next_due() const;

  const Options& options_;
  const Workload& workload_;
  std::string model_;
  HttpPool& pool_;
  PromptMaker prompts_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  std::size_t arrived_ = 0;
  std::multimap<double, Client> waiting_;  // By the time of their next try.
  std::map<std::size_t, OpenTry> open_;    // By index in `tries_`.
  // All tries have the same patience, so they time out in the order of sending.
  std::size_t next_to_time_out_ = 0;
  std::deque<Try> tries_;  // A deque, because an open try's Answer points into it.
  std::vector<double> token_gaps_;
  ByOutcome<int> ended_;
};

}  // namespace baton::bench

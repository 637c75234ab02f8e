// Checks that tokens come no faster than they are taken: a paused sequence gets no steps, and a leader keeps
// within its credit.
#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "actors/sim/blame.hpp"
#include "actors/sim/promise.hpp"
#include "actors/sim/scenario.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

class FlowChecker final : public Observer {
 public:
  FlowChecker(World& world, const Scenario& scenario) : window_(scenario.config.cluster.credit_window) {
    world.observe(*this);
  }

  std::int64_t credits() const { return credits_; }

 private:
  using Checked = Accepts<msg::PauseDecode, msg::RunStep, msg::Tokens, msg::Credit, msg::PeerDown>;

  // Steps that were planned in time may still be on their way.
  static constexpr int steps_in_flight = 2;

  struct Account {
    std::int64_t reported = 0;
    std::int64_t credited = 0;
    int largest_report = 0;
    bool is_written_off = false;  // Their link was lost, with an unknown number of tokens.
  };

  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override {
    Checked::dispatch(message, [&](const auto& typed) { on(from, to, typed); });
  }
  void on_log(const msg::Address&, std::string_view) override {}

  void on(const msg::Address&, const msg::Address& to, const msg::PauseDecode& pause) {
    if (to != leader(to.process()).address) return;
    if (pause.is_paused()) {
      steps_while_paused_.try_emplace(pause.attempt(), 0);
    } else {
      steps_while_paused_.erase(pause.attempt());
    }
  }

  void on(const msg::Address&, const msg::Address& to, const msg::RunStep& step) {
    if (steps_while_paused_.empty() || rank_of(to.process()) != 0 || to != device_edge(to.process()).address)
      return;
    for (const msg::Row& row : step.rows()) {
      const auto paused = steps_while_paused_.find(row.attempt());
      if (row.is_prompt() || paused == steps_while_paused_.end()) continue;
      demand(++paused->second <= steps_in_flight, "request {} went on decoding while it was paused",
             row.attempt().request());
    }
  }

  // An attempt's first token is never held back.
  void on(const msg::Address& from, const msg::Address& to, const msg::Tokens& tokens) {
    if (!is_rank(from.process()) || to.process().name() != front_name) return;
    Account& account = accounts_[{incarnation_of(from.process()), incarnation_of(to.process())}];
    const auto size = static_cast<int>(std::ranges::count(tokens.tokens(), false, &msg::Token::has_hits));
    account.reported += size;
    account.largest_report = std::max(account.largest_report, size);
    demand(account.is_written_off || account.reported - account.credited <=
                                         window_ + (steps_in_flight + 1) * account.largest_report,
           "{} ran ahead of its credit", tokens.group());
  }

  void on(const msg::Address& from, const msg::Address& to, const msg::Credit& credit) {
    if (to != leader(to.process()).address) return;
    accounts_[{incarnation_of(to.process()), incarnation_of(from.process())}].credited = credit.reported();
    credits_ += 1;
  }

  void on(const msg::Address&, const msg::Address& to, const msg::PeerDown& down) {
    if (down.process().name() == front_name)
      accounts_[{incarnation_of(to.process()), incarnation_of(down.process())}].is_written_off = true;
  }

  int window_;
  std::map<msg::Attempt, int> steps_while_paused_;
  std::map<std::pair<Incarnation, Incarnation>, Account> accounts_;  // By leader and gateway.
  std::int64_t credits_ = 0;
};

}  // namespace baton::sim

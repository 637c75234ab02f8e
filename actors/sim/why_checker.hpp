// Checks that `why` has no blind spot: if a request was refused or given up, or has waited long, it names a
// cause.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "actors/observe/monitor/findings.hpp"
#include "actors/sim/desk.hpp"
#include "actors/sim/site.hpp"

namespace baton::sim {

class WhyChecker final : public Observer {
 public:
  // It watches the first node's gateway, and asks that node.
  WhyChecker(World& world, Site& site);

  // Asks the console, as an operator would, and checks the answer when it comes.
  void ask();
  // Empty until the last question has been answered.
  const std::optional<monitor::Diagnosis>& answer() const { return answer_; }
  std::int64_t explanations() const { return explanations_; }

 private:
  struct Open {
    Time arrived_at{};
    Time progress_at{};  // By the time that the front has been running.
    bool has_token = false;
  };

  struct Trouble {
    Time at{};
    std::string what;
  };

  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override;
  void on_log(const msg::Address&, std::string_view) override {}

  void check(const msg::Survey& survey);
  void note(const msg::Submit& submit);
  void note(const msg::Progress& progress);
  void note(const msg::Tokens& tokens);
  void note(const msg::Ended& ended);
  void note(const msg::TurnedAway& turned_away);
  void note(const msg::Describe& describe);
  void note_ending(msg::Cause cause, Duration wait_with_no_token);
  Time running_time() const { return clock_.now() - front_->process.paused_for; }

  Clock& clock_;
  Site& site_;
  Desk desk_;
  Front* front_ = nullptr;  // The next two are about this one.
  std::map<std::uint64_t, Open> open_;
  std::optional<Trouble> last_trouble_;
  std::string to_explain_;    // What was so when the gateway last answered a survey.
  Machine* asked_ = nullptr;  // Until it answers.
  std::optional<monitor::Diagnosis> answer_;
  std::int64_t explanations_ = 0;
};

}  // namespace baton::sim

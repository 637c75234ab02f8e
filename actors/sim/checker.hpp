// Watches every message of a run, and throws BrokenPromise at the first that breaks a promise.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "actors/sim/blame.hpp"
#include "actors/sim/scenario.hpp"
#include "actors/sim/world.hpp"
#include "messages/group.pb.h"
#include "messages/page_key.hpp"

namespace baton::sim {

// What happened, so that a clean run can show that it was not an empty one.
struct Tally {
  std::int64_t messages = 0;
  std::int64_t tokens = 0;
  std::int64_t restarts = 0;
  std::int64_t sessions_lost = 0;
  std::int64_t groups_vacated = 0;
  std::int64_t preemptions = 0;
  std::int64_t overflows = 0;
  std::int64_t lent_prompts = 0;
  std::int64_t pauses = 0;
  std::int64_t credits = 0;
  std::int64_t gateway_refusals = 0;
  std::int64_t explanations = 0;   // The times that `why` had to name a cause, and did.
  std::int64_t flushes = 0;        // That were done.
  std::int64_t resumed = 0;        // Answers that were completed after an attempt was lost mid-stream.
  std::int64_t prompt_tokens = 0;  // Of the requests that got a token.
  std::int64_t device_hits = 0;
  std::int64_t host_hits = 0;
  std::int64_t storage_hits = 0;
  std::map<msg::Cause, std::int64_t> endings;

  Tally& operator+=(const Tally& other);
};

class Checker final : public Observer {
 public:
  Checker(World& world, const Scenario& scenario, const Blame& blame);

  // For when the cluster is idle.
  void demand_all_ended() const;
  const Tally& tally() const { return tally_; }

 private:
  struct Request {
    std::string name;
    Process* front = nullptr;
    bool is_poison = false;
    int max_new_tokens = 0;
    int prompt_tokens = 0;
    int tokens = 0;         // Emitted.
    std::uint64_t sum = 0;  // What a right cache gives for the next one.
    std::optional<std::uint64_t> seed;
    bool sampled_end = false;
    std::set<std::uint32_t> attempts;  // Those that gave it tokens.
    Time arrived_at{};                 // By the time that its front has been running.
    Duration waited_in_gateway{};
    bool has_started = false;  // Or was paused, after which it waits for its own client.
    int endings = 0;
    int log_lines = 0;
    bool has_overflowed = false;
    std::string first_key;
    std::optional<std::int64_t>
        flushed_at;  // When the last flush that was done before it came was asked for.
  };

  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override;
  void on_handled(const Actor& actor, const Message& message) override;
  void on_log(const msg::Address& actor, std::string_view line) override;

  void on(const msg::Address& to, const msg::Submit& submit);
  void on(const msg::Address& to, const msg::TurnedAway& turned_away);
  void on(const msg::Address& to, const msg::Pause& pause);
  void on(const msg::Address& to, const msg::Admitted& admitted);
  void on(const msg::Address& to, const msg::Prefill& prefill);
  void on(const msg::Address& to, const msg::PrefillStarted& started);
  void on(const msg::Address& to, const msg::Preempted& preempted);
  void on(const msg::Address& to, const msg::Token& token);
  void on(const msg::Address& to, const msg::Ended& ended);
  void on(const msg::Address& to, const msg::StartProcess& start);
  void on(const msg::Address& to, const msg::GroupDown& down);
  void on(const msg::Address& to, const msg::GroupVacated& vacated);
  void on(const msg::Address& to, const msg::Failed& failed);
  void on(const msg::Address& to, const msg::Parted& parted);
  void on(const msg::Address& to, const msg::ReservePages& reserve);
  void on(const msg::Address& to, const msg::StepDone& done);
  void on(const msg::Address& to, const msg::FlushCache& flush);
  void on(const msg::Address& to, const msg::CacheFlushed& flushed);

  void end_the_wait(Request& request) const;
  void note_job(const msg::Job& job);
  void demand_no_flushed_hit(const Request& request, const msg::Token& token) const;
  const msg::GroupShape& shape_of(const msg::Process& rank) const;
  void demand_cause_for_failure(const Request& request) const;
  Time running_time(const Process& front) const;
  Request& request_of(const msg::Attempt& attempt) {
    return requests_.at({attempt.front(), attempt.request()});
  }

  World& world_;
  const Scenario& scenario_;
  const Blame& blame_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, Request> requests_;  // By front and number.
  std::set<Incarnation> dead_groups_;
  std::set<Incarnation> vacated_groups_;  // Their end costs no request an attempt.
  std::set<Incarnation> planned_restarts_;
  // Moments are counted in messages.
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::int64_t> flushes_asked_at_;  // By front and number.
  std::map<std::uint32_t, std::int64_t> flushed_at_;                                  // By front.
  std::multimap<std::string, std::pair<msg::Attempt, std::int64_t>> jobs_;  // By their first page's key.
  Tally tally_;
};

}  // namespace baton::sim

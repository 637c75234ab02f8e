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
  std::int64_t elections = 0;
  std::int64_t two_coordinators = 0;
  std::int64_t outlived_coordinator = 0;
  std::int64_t resumed_from_kept = 0;
  std::int64_t relayed_tokens = 0;
  std::int64_t rechecks = 0;
  std::int64_t blames = 0;
  std::int64_t groups_vacated = 0;
  std::int64_t preemptions = 0;
  std::int64_t displacements = 0;
  std::int64_t floods = 0;
  std::int64_t retirements = 0;
  std::int64_t overflows = 0;
  std::int64_t lent_prompts = 0;
  std::int64_t accepted_drafts = 0;
  std::int64_t rejected_drafts = 0;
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
    bool is_recheck = false;
    std::uint32_t round = 0;               // The latest that a room has heard of.
    std::set<std::uint32_t> rounds;        // Those that gave it tokens.
    std::uint32_t coordinator = 0;         // The tag of the last that it was submitted to.
    bool has_changed_coordinator = false;  // In the middle of its answer.
    int endings = 0;
    bool has_overflowed = false;
    std::string first_key;
    std::optional<std::int64_t>
        flushed_at;  // When the last flush that was done before it came was asked for.
  };

  struct Room {
    Request* request = nullptr;
    Process* coordinator = nullptr;
    Time opened_at{};  // By the time that its coordinator has been running.
    Duration waited_before{};
    bool has_started = false;  // Or was paused, after which it waits for its own client.
  };

  using Key =
      std::tuple<std::uint64_t, std::uint32_t, std::uint64_t>;  // A gateway's boot and counter, and a number.

  static Key key_of(const msg::Process& gateway, std::uint64_t number) {
    return {gateway.boot(), gateway.counter(), number};
  }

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
  void on(const msg::Address& to, const msg::Tokens& tokens);
  void on(const msg::Address& to, const msg::Standby& standby);
  void on(const msg::Address& to, const msg::Answered& answered);
  void on(const msg::Address& to, const msg::Blame& blame);
  void on(const msg::Address& to, const msg::Ended& ended);
  void on(const msg::Address& to, const msg::StartProcess& start);
  void on(const msg::Address& to, const msg::GroupUp& up);
  void on(const msg::Address& to, const msg::Assign& assign);
  void on(const msg::Address& to, const msg::GroupDown& down);
  void on(const msg::Address& to, const msg::GroupVacated& vacated);
  void on(const msg::Address& to, const msg::Failed& failed);
  void on(const msg::Address& to, const msg::Parted& parted);
  void on(const msg::Address& to, const msg::ReservePages& reserve);
  void on(const msg::Address& to, const msg::StepDone& done);
  void on(const msg::Address& to, const msg::FlushCache& flush);
  void on(const msg::Address& to, const msg::CacheFlushed& flushed);

  void on(const msg::Address& to, const msg::Recalled& recalled);
  Room& room_at(const msg::Address& address);
  void open_room(const msg::Address& to, const msg::Submit& submit);
  void check_token(Request& request, const msg::Token& token);
  void end_the_wait(Room& room) const;
  void note_job(const msg::Job& job);
  void demand_no_flushed_hit(const Request& request, const msg::Token& token) const;
  const msg::GroupShape& shape_of(const msg::Process& rank) const;
  void demand_cause_for_failure(const Request& request) const;
  Time running_time(const Process& process) const;
  Room& room_of(const msg::Attempt& attempt) { return rooms_.at({attempt.front(), attempt.request()}); }
  Request& request_of(const msg::Attempt& attempt) { return *room_of(attempt).request; }

  World& world_;
  const Scenario& scenario_;
  const Blame& blame_;
  const msg::Address* sender_ = nullptr;  // Of the message that is being checked.
  std::map<Key, Request> requests_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, Room> rooms_;  // As in their attempts.
  std::map<std::uint64_t, msg::Process> coordinators_;             // The latest of each boot.
  std::map<Incarnation, msg::GroupShape> shapes_;
  std::set<std::pair<std::uint64_t, std::string>>
      assigned_;  // Groups that a reload is about to start, by boot.
  std::set<Incarnation> dead_groups_;
  std::set<Incarnation> vacated_groups_;  // Their end costs no request an attempt.
  std::set<Incarnation> planned_restarts_;
  // Moments are counted in messages.
  // A flush is promised only by the coordinator that did it.
  std::map<Key, std::pair<std::uint32_t, std::int64_t>> flushes_asked_at_;    // With that coordinator's tag.
  std::map<std::uint32_t, std::int64_t> flushed_at_;                          // By coordinator.
  std::multimap<std::string, std::pair<const Request*, std::int64_t>> jobs_;  // By their first page's key.
  bool has_moved_poison_ = false;
  int unclaimed_log_lines_ = 0;  // Of endings that have yet to reach their edge.
  Tally tally_;
};

}  // namespace baton::sim

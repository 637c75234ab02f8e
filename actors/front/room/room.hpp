// A room (SGLang's bootstrap room) gets one request served, for as long as its gateway's session lasts.
//
// The room serves the request in attempts. Each attempt waits for admission, reserves decode pages, starts
// prefill, follows the hand-off and starts decode. Tokens go from the leaders to the gateway. After a failure
// or a preemption the room recalls them from there, the next attempt takes them as part of its prompt, and
// the stream goes on with the same bits.
#pragma once

#include <optional>
#include <string>

#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

class Room {
 public:
  using Inbox = RoomInbox;

  Room(const config::Recovery& recovery, const config::HiCache& hicache);

  void on(Context& context, const msg::Submit& submit);
  void on(Context& context, const msg::Asked& asked);
  void on(Context& context, const msg::Found& found);
  void on(Context& context, const msg::ManagerDown& down);
  void on(Context& context, const msg::Admitted& admitted);
  void on(Context& context, const msg::Refused& refused);
  void on(Context& context, const msg::PagesReserved& reserved);
  void on(Context& context, const msg::PrefillStarted& started);
  void on(Context& context, const msg::KvArrived& arrived);
  void on(Context& context, const msg::Token& token);
  void on(Context& context, const msg::NoRoom& no_room);
  void on(Context& context, const msg::Preempted& preempted);
  void on(Context& context, const msg::Overflowed& overflowed);
  void on(Context& context, const msg::HandoffFailed& failed);
  void on(Context& context, const msg::GroupDown& down);
  void on(Context& context, const msg::GatewayLost& lost);
  void on(Context& context, const msg::Recalled& recalled);
  void on(Context& context, const msg::Cancel& cancel);
  void on(Context& context, const msg::Pause& pause);
  void on(Context& context, const msg::Alarm& alarm);

  msg::RoomState snapshot() const { return state_; }
  void restore(const msg::RoomState& state) { state_ = state; }
  msg::Summary summary() const;

 private:
  using State = msg::RoomState;

  void begin_attempt(Context& context);
  void park(Context& context);
  void look_up(Context& context);
  void enqueue(Context& context);
  void await_ending(Context& context);
  void decode_once_handed_off(Context& context);
  void note_progress(Context& context, int tokens);
  void fail_handoff(Context& context);
  void requeue(Context& context);
  void fail_attempt(Context& context, const std::string& reason);
  void retry(Context& context);
  void count_failure(Context& context, const std::string& reason);
  void abandon_attempt(Context& context, msg::Withdraw withdraw);
  void end(Context& context, msg::Ending ending, const std::string& overflowed_on = {});
  void close(Context& context, msg::Withdraw withdraw, int answer_tokens);
  void enter(Context& context, msg::RequestStage stage);
  void set_alarm(Context& context) const;

  const msg::Limits& limits() const { return state_.request().limits(); }
  bool is_current(const msg::Attempt& attempt) const {
    return attempt == state_.attempt() && !state_.has_parked() && !state_.has_recalling();
  }
  bool is_suspect() const { return state_.failures() > 0 && state_.failures() + 1 == recovery_.max_attempts; }
  Duration handoff_timeout() const;
  std::vector<msg::Process> leaders() const;

  config::Recovery recovery_;
  config::HiCache hicache_;
  State state_;
};

}  // namespace baton::actors

// A supervisor runs processes that live and die together (one_for_all): the ranks of a group, or a gateway,
// the coordinator or the HiCache manager alone. A lost connection does not prove that a process is dead, so
// the supervisor restarts the processes only after each was killed and reaped.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/node/supervisor/watchdog.hpp"
#include "actors/protocol/addresses.hpp"
#include "actors/runtime/context.hpp"
#include "config/config.hpp"
#include "messages/state.pb.h"

namespace baton::actors {

struct ChildSpec {
  std::string process;
  std::vector<std::string> actors;  // The actors' paths. The last actor answers probes.
};

std::vector<ChildSpec> rank_table(const msg::GroupShape& group);

class Supervisor {
 public:
  using Inbox = SupervisorInbox;

  Supervisor(std::vector<ChildSpec> children, const config::Recovery& recovery,
             bool starts_on_standby = false);

  void on(Context& context, const msg::Start& start);
  void on(Context& context, const msg::Alarm& alarm);
  void on(Context& context, const msg::Started& started);
  void on(Context& context, const msg::WarmedUp& warmed);
  void on(Context& context, const msg::Failed& failed);
  void on(Context& context, const msg::PeerDown& down);
  void on(Context& context, const msg::Heartbeat& heartbeat);
  void on(Context& context, const msg::Stop& stop);
  void on(Context& context, const msg::Standby& standby);
  void on(Context& context, const msg::Retire& retire);
  void on(Context& context, const msg::Assign& assign);
  void on(Context& context, const msg::ProcessStarted& started);
  void on(Context& context, const msg::ProcessExited& exited);
  void on(Context& context, const msg::ProcessSample& sample);

  msg::SupervisorState snapshot() const { return state_; }
  void restore(const msg::SupervisorState& state);
  msg::Summary summary() const;

 private:
  using State = msg::SupervisorState;

  void start_children(Context& context);
  void warm_up_children(Context& context);
  void report_children_up(Context& context);
  void check_children(Context& context);
  bool has_only_lost_a_link() const;
  void fail(Context& context, const std::string& reason, bool is_own_fault);
  void restart(Context& context, const std::string& reason);
  Duration charge_failure(Time now);
  void kill_children(Context& context);
  void continue_once_reaped(Context& context);

  // Nullopt for a process of another incarnation.
  std::optional<int> index_of(const msg::Process& process) const;
  bool is_starting() const {
    return state_.stage() == State::STARTING || state_.stage() == State::WARMING_UP;
  }
  bool is_watching() const { return is_starting() || state_.stage() == State::RUNNING; }
  Duration tick() const { return Duration(recovery_.watchdog) / Watchdog::patience; }
  Watchdog watchdog() { return Watchdog(*state_.mutable_watchdog()); }
  const char* stage_name() const;

  std::vector<ChildSpec> specs_;
  config::Recovery recovery_;
  State state_;
};

}  // namespace baton::actors

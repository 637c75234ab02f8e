// Checks that tenants stay apart: none can hit another's pages, or get past its own limits.
// flood.hpp checks that they share fairly.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "actors/sim/scenario.hpp"
#include "actors/sim/world.hpp"

namespace baton::sim {

class TenantChecker final : public Observer {
 public:
  TenantChecker(World& world, const Scenario& scenario);

  std::int64_t displacements() const { return displacements_; }
  // From admission to withdrawal, over the tenant's attempts that have ended.
  double slot_seconds_of(const std::string& tenant) { return slot_seconds_[tenant]; }

 private:
  using RoomKey = std::pair<std::uint32_t, std::uint64_t>;  // As in its attempts.

  struct Room {
    const http::Tenant* tenant = nullptr;
    int prompt_tokens = 0;  // 0 once they are counted, or if an earlier room has run the request.
    bool is_new = false;    // No earlier room was admitted.
    bool is_running = false;
    std::optional<Time> admitted_at;
  };

  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override;
  void on_log(const msg::Address&, std::string_view) override {}

  void on(const msg::Address& to, const msg::Submit& submit);
  void on(const msg::Address& to, const msg::Admitted& admitted);
  void on(const msg::Address& to, const msg::Progress& progress);
  void on(const msg::Address&, const msg::Preempted& preempted) {
    displacements_ += preempted.is_for_tenant() ? 1 : 0;
  }
  void on(const msg::Address& to, const msg::Withdraw& withdraw);

  const msg::Address* sender_ = nullptr;  // Of the message that is being checked.
  Clock& clock_;
  const Scenario& scenario_;
  std::map<std::string, std::string> scopes_;  // By the key of a prompt's first page.
  std::map<RoomKey, Room> rooms_;              // Those that are open.
  std::map<std::pair<std::uint32_t, std::string>, std::int64_t> prompt_tokens_;  // By coordinator and tenant.
  std::map<std::string, double> slot_seconds_;
  std::int64_t displacements_ = 0;
};

}  // namespace baton::sim

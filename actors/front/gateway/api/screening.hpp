// Decides from a request's head alone, before its body is read, whether the gateway has the connections, the
// memory and the time for it. A tenant may use what others leave idle, but not the last of any of these.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "actors/front/gateway/api/services.hpp"

namespace baton::http {

// Lives on the I/O thread.
class Screening {
 public:
  explicit Screening(const Services& services) : services_(services) {}

  // Throws ApiError.
  Screened screen(const RequestHead& head, Caller caller);

 private:
  using Clock = std::chrono::steady_clock;

  struct Account {
    std::shared_ptr<MemoryBudget> budget;
    std::shared_ptr<const void> seat;  // Each of the tenant's connections holds a copy.
    Clock::time_point reads_until;

    double connections() const { return static_cast<double>(seat.use_count() - 1); }
  };

  Account& account_of(const Tenant& tenant);
  void require_connection(const Tenant& tenant, const Account& account) const;
  void require_time(const Tenant& tenant, std::size_t bytes, Account& account);

  const Services& services_;
  std::map<std::string, Account> accounts_;
  Clock::time_point reads_until_;  // Of all tenants together.
};

}  // namespace baton::http

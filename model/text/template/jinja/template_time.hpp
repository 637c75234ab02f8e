// The time that a template's strftime_now() writes.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <utility>

namespace baton::model {

struct TemplateTime {
  std::int64_t seconds = 0;  // Since 1970.
  int utc_offset = 0;        // In seconds.

  class Scope;

  static TemplateTime now() {
    const std::time_t seconds = std::time(nullptr);
    std::tm local{};
    localtime_r(&seconds, &local);
    return {seconds, static_cast<int>(local.tm_gmtoff)};
  }

  // As the clock read where the time was taken, whatever this host's time zone.
  std::tm on_the_wall() const {
    std::tm wall{};
    const std::time_t universal = seconds;
    if (localtime_r(&universal, &wall)->tm_gmtoff == utc_offset) return wall;
    const std::time_t shifted = seconds + utc_offset;
    gmtime_r(&shifted, &wall)->tm_gmtoff = utc_offset;
    return wall;
  }
};

// While one exists, the templates that this thread renders see its time, and not the clock's.
class TemplateTime::Scope {
 public:
  explicit Scope(TemplateTime time) : before_(std::exchange(fixed, time)) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { fixed = before_; }

  static TemplateTime current() { return fixed ? *fixed : now(); }

 private:
  static inline thread_local std::optional<TemplateTime> fixed;
  std::optional<TemplateTime> before_;
};

}  // namespace baton::model

// Many alarms share few timers, and none is missed.
#include "actors/runtime/alarms.hpp"

#include <doctest/doctest.h>

namespace baton::actors {
namespace {

using namespace std::chrono_literals;
using Paths = std::vector<std::string>;

TEST_CASE("only an alarm that is earlier than every timer starts one") {
  std::vector<Duration> timers;
  Alarms alarms([&](Duration delay) { timers.push_back(delay); });
  alarms.move("cancelled", {}, 2s, 0s);
  alarms.move("late", {}, 25s, 0s);
  alarms.move("cancelled", 2s, {}, 0s);
  alarms.move("early", {}, 1s, 0s);
  CHECK(timers == std::vector<Duration>{2s, 1s});

  CHECK(alarms.take_due(1s) == Paths{"early"});
  for (const Time now : {2s, 12s, 22s}) CHECK(alarms.take_due(now).empty());
  CHECK(alarms.take_due(25s) == Paths{"late"});
  CHECK(timers == std::vector<Duration>{2s, 1s, 10s, 10s, 3s});
}

}  // namespace
}  // namespace baton::actors

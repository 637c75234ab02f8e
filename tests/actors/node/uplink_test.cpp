// A node's session is with one boot of the node that coordinates.
#include "actors/node/membership/uplink.hpp"

#include <doctest/doctest.h>

#include "tests/harness/kept_messages.hpp"

namespace baton::actors {
namespace {

TEST_CASE("a late welcome from a boot that has died does not bring its coordinator back") {
  config::Config config;
  config.nodes = {{.name = "first"}, {.name = "worker"}};
  Uplink uplink(config, {}, {});
  KeptMessages context;
  const auto welcome_from = [&](std::uint64_t boot) {
    context.mutable_sender().mutable_process()->set_boot(boot);
    msg::Welcome welcome;
    welcome.set_session(1);
    welcome.set_longest_silence(Duration(std::chrono::seconds(1)).count());
    welcome.mutable_coordinator()->set_boot(boot);
    uplink.on(context, welcome);
  };
  welcome_from(2);
  CHECK(context.count<msg::Follow>() == 1);
  uplink.on(context, msg::Reload());
  CHECK(context.count<msg::Reload>() == 1);

  context.mutable_sender().mutable_process()->set_boot(1);
  uplink.on(context, msg::Reload());
  CHECK(context.count<msg::Reload>() == 1);
  welcome_from(1);
  CHECK(context.count<msg::Follow>() == 1);
  CHECK_FALSE(uplink.snapshot().vitals().joined());
}

}  // namespace
}  // namespace baton::actors

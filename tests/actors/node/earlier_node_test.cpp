// A node of a release that knew only plain KV says nothing of its transport. It is refused, whichever node is
// first.
#include <doctest/doctest.h>

#include "actors/node/membership/roster.hpp"
#include "actors/node/membership/uplink.hpp"
#include "tests/harness/kept_messages.hpp"

namespace baton::actors {
namespace {

config::Config two_nodes() {
  config::Config config;
  config.nodes = {{.name = "first"}, {.name = "worker"}};
  return config;
}

msg::NodeCard card_of(const std::string& name, const std::string& transport) {
  msg::NodeCard card;
  card.set_name(name);
  card.set_kv_transport(transport);
  return card;
}

void check_refusal(const msg::Unwelcome* refusal, const std::string& node) {
  REQUIRE(refusal != nullptr);
  CHECK(refusal->is_final());
  CHECK(refusal->reason().starts_with("node " + node + " runs an earlier baton (fda1852 or before)"));
}

TEST_CASE("the first node refuses an earlier worker by name") {
  for (const char* transport : {"tls", "ucx"}) {
    Roster roster(two_nodes(), card_of("first", transport), {});
    msg::Join join;
    join.set_session(1);
    *join.mutable_card() = card_of("worker", "");
    KeptMessages context;
    roster.on(context, join);
    check_refusal(context.only<msg::Unwelcome>(), "worker");
  }
}

TEST_CASE("a worker does not take the welcome of an earlier first node") {
  for (const char* transport : {"tls", "ucx"}) {
    Uplink uplink(two_nodes(), card_of("worker", transport), {});
    msg::Welcome welcome;
    welcome.set_session(1);
    KeptMessages context;
    uplink.on(context, welcome);
    check_refusal(context.only<msg::Unwelcome>(), "first");
    CHECK_FALSE(uplink.snapshot().vitals().joined());
  }
}

}  // namespace
}  // namespace baton::actors

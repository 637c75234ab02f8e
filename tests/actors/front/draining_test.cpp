// When the admission queue tells a node that its group may stop.
#include <doctest/doctest.h>

#include "actors/front/admission/admission_queue.hpp"
#include "tests/harness/kept_messages.hpp"

namespace baton::actors {
namespace {

// A front that has just restarted can hear that a group is leaving before it hears that the group is up. If
// it answered GroupVacated then, the node would stop a group to which the front is about to send requests.
TEST_CASE("a group that the front has yet to hear of is not vacated") {
  msg::GroupUp up;
  msg::GroupShape& shape = *up.mutable_group()->mutable_shape();
  shape.set_name("mixed-0");
  shape.set_role(msg::ROLE_MIXED);
  shape.set_page_tokens(4);
  shape.set_pages(8);
  msg::Process& leader = *up.mutable_group()->add_members()->mutable_process();
  leader.set_name(rank_name("mixed-0", 0));
  msg::GroupLeaving leaving;
  *leaving.mutable_leader() = leader;

  KeptMessages context;
  AdmissionQueue queue({shape}, {}, std::chrono::minutes(1));
  queue.on(context, leaving);
  CHECK(context.count<msg::GroupVacated>() == 0);

  queue.on(context, up);
  queue.on(context, leaving);
  CHECK(context.count<msg::GroupVacated>() == 1);
}

}  // namespace
}  // namespace baton::actors

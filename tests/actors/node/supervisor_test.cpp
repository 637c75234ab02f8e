// Which failures of a group's first start end the node.
#include "actors/node/supervisor/supervisor.hpp"

#include <doctest/doctest.h>

#include "tests/harness/kept_messages.hpp"

namespace baton::actors {
namespace {

template <class News>
bool is_fatal_without_an_exit_status(News news) {
  Supervisor supervisor({{"rank", {"rank"}}}, config::Recovery());
  KeptMessages context;
  supervisor.on(context, msg::Start());
  *news.mutable_process() = context.first<msg::StartProcess>().process();
  supervisor.on(context, news);
  supervisor.on(context, msg::Alarm());
  return context.first<msg::ChildrenDown>().fatal();
}

TEST_CASE("a rank that is killed in its first start, and is slow to end, starts again") {
  CHECK_FALSE(is_fatal_without_an_exit_status(msg::PeerDown()));
}

TEST_CASE("a rank that says why it cannot start ends its node") {
  msg::Failed failed;
  failed.set_reason("out of memory");
  CHECK(is_fatal_without_an_exit_status(failed));
}

}  // namespace
}  // namespace baton::actors

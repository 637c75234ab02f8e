// A gateway's question for a stored response gets exactly one answer, whatever becomes of the others.
#include "actors/front/gateway/errands.hpp"

#include <doctest/doctest.h>

#include "tests/harness/kept_messages.hpp"

namespace baton::actors {
namespace {

struct Asker {
  Asker() {
    enlist();
    msg::FetchResponse fetch;
    fetch.set_number(7);
    errands.begin(context, fetch);
    pass({});
  }

  void enlist() {
    link.follow(&msg::Process::default_instance(), context.now());
    link.keep_up(context);
    link.note({}, context.now());
  }

  // Through a snapshot, as in a replay.
  void pass(Duration time) {
    context.advance(time);
    errands.restore(msg::ErrandsState(std::exchange(errands, {}).snapshot()));
    errands.advance(context, link, true);
  }

  void hear(bool lacks_keeper) {
    msg::StoredResponse stored;
    stored.set_number(7);
    stored.set_lacks_keeper(lacks_keeper);
    errands.on(context, stored);
  }

  auto questions() const { return context.count<msg::FetchResponse>(); }
  auto answers() const { return context.count<msg::StoredResponse>(); }

  KeptMessages context;
  CoordinatorLink link{{}, std::chrono::seconds(5), std::chrono::seconds(5)};
  Errands errands;
};

TEST_CASE_FIXTURE(Asker, "a keeper with no session is asked for again, for two seconds") {
  while (answers() == 0) {
    hear(/*lacks_keeper=*/true);
    pass(errands.next_alarm(link).value_or(context.now()) - context.now());
  }
  CHECK(context.now() == std::chrono::seconds(2));
  CHECK(questions() == 9);
  CHECK(context.first<msg::StoredResponse>().error().empty());
}

TEST_CASE_FIXTURE(Asker, "a new coordinator is asked again, and the first answer counts") {
  link.lose(context.now());
  errands.lose_session(context);
  pass(std::chrono::seconds(3));
  CHECK(questions() == 1);
  CHECK(errands.next_alarm(link) > context.now());
  enlist();
  pass({});
  CHECK(questions() == 2);
  hear(false);
  hear(false);
  CHECK(answers() == 1);
}

TEST_CASE_FIXTURE(Asker, "a silent keeper is an error, and not a response that is gone") {
  pass(errands.next_alarm(link).value());
  CHECK(answers() == 1);
  CHECK(context.first<msg::StoredResponse>().error() ==
        "the gateway that keeps the response does not answer");
  CHECK_FALSE(errands.next_alarm(link));
}

}  // namespace
}  // namespace baton::actors

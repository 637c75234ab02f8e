// What the store of responses keeps, and whose responses it drops to make space.
#include "actors/front/gateway/store/response_store.hpp"

#include <doctest/doctest.h>

namespace baton::http {
namespace {

constexpr ResponseStore::Clock::time_point dawn;

bool put(ResponseStore& store, const Tenant& tenant, const std::string& id, std::size_t bytes,
         StoredTextPtr earlier = {}) {
  return store.put(tenant, {id, std::move(earlier), id + std::string(bytes, 'i'), "o", "{", "}"}, dawn);
}

StoredTextPtr conversation(ResponseStore& store, const Tenant& tenant, const std::string& id) {
  return store.find(tenant.name, id, StoredPart::conversation, dawn);
}

TEST_CASE("a long conversation takes memory for each turn once, and gives it all back") {
  constexpr int turns = 200'000;
  ResponseStore store(1 << 30);
  StoredTextPtr last;
  for (int turn = 0; turn < turns; ++turn) {
    put(store, {}, std::to_string(turns + turn), 1, last);
    last = conversation(store, {}, std::to_string(turns + turn));
  }
  CHECK(last->bytes() == 11 * turns - 1);
  CHECK(last->text().starts_with("200000i,o\n,200001i,o\n"));
  CHECK(store.bytes() < 1000 * turns);
  store.drop_expired(dawn + ResponseStore::lifetime);
  last.reset();
  CHECK(store.bytes() == 0);
}

TEST_CASE("the response that was used longest ago goes first") {
  ResponseStore store(35'000);
  for (const char* id : {"a", "b", "c"}) put(store, {}, id, 10'000);
  CHECK(conversation(store, {}, "a"));
  CHECK(put(store, {}, "d", 10'000));
  CHECK_FALSE(conversation(store, {}, "b"));
  CHECK_FALSE(put(store, {}, "too large", 35'000));
  for (const char* id : {"a", "c", "d"}) CHECK(conversation(store, {}, id));
}

TEST_CASE("a flood pushes out only its own tenant's responses, and tenants share by weight") {
  const Tenant quiet{.name = "quiet"};
  const Tenant heavy{.name = "heavy", .weight = 3};
  const Tenant light{.name = "light"};
  ResponseStore store(1'000'000);
  put(store, quiet, "kept", 100'000);
  for (int turn = 0; turn < 1000; ++turn) {
    for (const Tenant& tenant : {heavy, light}) put(store, tenant, std::to_string(turn), 10'000);
    REQUIRE(store.bytes() <= 1'000'000);
  }
  CHECK(conversation(store, quiet, "kept"));
  CHECK_FALSE(conversation(store, heavy, "kept"));
  CHECK(conversation(store, heavy, "945"));
  CHECK(conversation(store, light, "985"));
  CHECK_FALSE(conversation(store, light, "975"));
}

TEST_CASE("a response expires a day after its last use") {
  using std::chrono::hours;
  ResponseStore store(100'000);
  for (const char* id : {"used", "unused"}) put(store, {}, id, 1);
  CHECK(store.find("", "used", StoredPart::document, dawn + hours(23))->text() == "{}");
  store.drop_expired(dawn + hours(25));
  CHECK_FALSE(conversation(store, {}, "unused"));
  CHECK(conversation(store, {}, "used"));
}

TEST_CASE("a conversation from another gateway stops counting toward its request's memory") {
  const auto requests = std::make_shared<MemoryBudget>(1 << 20);
  ResponseStore store(100'000);
  put(store, {}, "moved", 1, std::make_shared<const StoredText>(nullptr, std::string(50'000, 'e'), requests));
  CHECK(requests->used() == 0);
  CHECK(store.bytes() > 50'000);
  CHECK(conversation(store, {}, "moved")->text().ends_with("ee,movedi,o\n"));
}

TEST_CASE("a conversation that moves between gateways, with the same instructions, is stored once in each") {
  constexpr std::size_t turns = 300;
  const auto requests = std::make_shared<MemoryBudget>(1 << 30);
  const std::string instructions(100'000, 's');
  ResponseStore stores[] = {ResponseStore(1 << 30), ResponseStore(1 << 30), ResponseStore(1 << 30)};
  StoredTextPtr fetched;
  for (std::size_t turn = 0; turn < turns; ++turn) {
    ResponseStore& store = stores[turn % 3];
    const std::string id = std::to_string(turn);
    store.put({}, {id, fetched, std::string(10'000, 'i'), "o", instructions, id}, dawn);
    fetched = std::make_shared<const StoredText>(nullptr, conversation(store, {}, id)->text(), requests);
  }
  CHECK(fetched->bytes() > turns * 10'000);
  for (const ResponseStore& store : stores) CHECK(store.bytes() < turns * 11'000);
}

}  // namespace
}  // namespace baton::http

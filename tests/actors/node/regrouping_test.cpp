// The order in which a node changes its groups.
#include "actors/node/supervisor/regrouping.hpp"

#include <doctest/doctest.h>

#include <algorithm>

namespace baton::actors {
namespace {

msg::GroupShape sized_group(const std::string& name, double bytes, std::uint32_t generation = 0) {
  msg::GroupShape shape;
  shape.set_name(name);
  shape.set_generation(generation);
  shape.add_memory_bytes(bytes);
  return shape;
}

// "+a" starts a, "-a" stops it, and "-a+a" replaces it.
std::string steps_between(std::vector<msg::GroupShape> running, const std::vector<msg::GroupShape>& wanted,
                          double memory) {
  msg::Lineup lineup;
  lineup.mutable_groups()->Assign(wanted.begin(), wanted.end());
  lineup.add_memory_bytes(memory);
  std::string steps;
  while (const auto change = next_change(running, lineup)) {
    std::erase_if(running, [&](const msg::GroupShape& each) { return each.name() == change->from().name(); });
    if (change->has_from()) steps += "-" + change->from().name();
    if (change->has_to()) steps += "+" + running.emplace_back(change->to()).name();
    if (change->has_heir()) steps += " for " + change->heir().name();
    steps += ";";
  }
  return steps;
}

TEST_CASE("a group is added before another is removed, if there is memory for both") {
  CHECK(steps_between({sized_group("old", 4)}, {sized_group("new", 4, 1)}, 8) == "+new;-old;");
  CHECK(steps_between({sized_group("old", 4)}, {sized_group("new", 4, 1)}, 7) == "-old for new;+new;");
}

TEST_CASE("a group shrinks before another grows into its memory") {
  CHECK(steps_between({sized_group("a", 4), sized_group("b", 4), sized_group("same", 1)},
                      {sized_group("a", 6, 1), sized_group("b", 2, 1), sized_group("same", 1)},
                      9) == "-b+b;-a+a;");
}

TEST_CASE("a group that made room comes back if its heir does not run, and there is memory for it") {
  msg::GroupChange removal;
  *removal.mutable_from() = sized_group("old", 4);
  *removal.mutable_heir() = sized_group("new", 2, 1);
  msg::Lineup lineup;
  lineup.add_memory_bytes(8);
  const auto returning = [&](const std::vector<msg::GroupShape>& running) {
    return next_return(running, {removal}, lineup).value_or(msg::GroupChange()).to().name();
  };
  CHECK(returning({sized_group("other", 4)}) == "old");
  CHECK(returning({sized_group("other", 5)}).empty());
  CHECK(returning({removal.heir()}).empty());
  CHECK(returning({removal.from()}).empty());
}

TEST_CASE("of two groups that made room, the one whose role is missing comes back first") {
  std::vector<msg::GroupChange> removals(2);
  *removals[0].mutable_from() = sized_group("old-prefill", 4);
  *removals[1].mutable_from() = sized_group("old-decode", 4);
  msg::GroupShape running = sized_group("new-prefill", 4, 1);
  removals[0].mutable_from()->set_role(msg::ROLE_PREFILL);
  removals[1].mutable_from()->set_role(msg::ROLE_DECODE);
  running.set_role(msg::ROLE_PREFILL);
  CHECK(next_return({running}, removals, {}).value_or(msg::GroupChange()).to().name() == "old-decode");
}

}  // namespace
}  // namespace baton::actors

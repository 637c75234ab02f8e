#include "actors/observe/monitor/audit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "actors/observe/monitor/view.hpp"
#include "actors/protocol/addresses.hpp"

namespace baton::actors {
namespace {

std::set<std::uint64_t> open_rooms(const msg::Survey& survey) {
  for (const msg::SurveyedActor& actor : survey.actors()) {
    if (actor.child().address().path() != router({}).address.path()) continue;
    return {actor.summary().requests().begin(), actor.summary().requests().end()};
  }
  return {};
}

// Every rank of a group holds the same pages, so a group counts once, by the rank that holds the most.
int leased_pages(const msg::Survey& survey) {
  std::map<std::string_view, int> by_group;
  for (const msg::SurveyedActor& actor : survey.actors()) {
    int& pages = by_group[group_of(actor.child().address().process())];
    pages = std::max(pages, actor.summary().leased_pages());
  }
  int total = 0;
  for (const auto& [group, pages] : by_group) total += pages;
  return total;
}

}  // namespace

Audit audit(const msg::Survey& survey) {
  const std::set<std::uint64_t> rooms = open_rooms(survey);
  std::set<std::uint64_t> live;
  Audit audit{.leased_pages = leased_pages(survey)};
  for (const msg::SurveyedActor& actor : survey.actors()) {
    const std::string path = unique_path(actor.child().address());
    const msg::Summary& summary = actor.summary();
    if (!actor.has_summary() && actor.child().state().empty())
      audit.problems.push_back(path + " does not answer");
    for (const std::string& problem : summary.problems())
      audit.problems.push_back(fmt::format("{} {}", path, problem));
    for (const std::uint64_t request : summary.requests()) {
      if (!rooms.contains(request) && !monitor::is_of_a_worker(survey))
        audit.strays.insert(fmt::format("{} holds request {}, which has no room", path, request));
    }
    live.insert(summary.requests().begin(), summary.requests().end());
    live.insert(summary.closing().begin(), summary.closing().end());
    audit.total_pages += summary.total_pages();
    audit.staging_buffers += summary.staging_buffers();
    audit.cache_copies += summary.cache_copies();
  }
  // A gateway also knows requests that have no room yet, and a rechecker samples that wait for their turn.
  int at_gateways = 0;
  for (const msg::SurveyedActor& actor : survey.actors())
    at_gateways +=
        monitor::vitals_of(actor).requests().live_size() + monitor::vitals_of(actor).rechecks().waiting();
  audit.live_requests = std::max(static_cast<int>(live.size()), at_gateways);
  return audit;
}

}  // namespace baton::actors

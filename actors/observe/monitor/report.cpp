#include "actors/observe/monitor/report.hpp"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "actors/node/membership/standing.hpp"
#include "actors/observe/monitor/findings.hpp"
#include "actors/observe/monitor/gateways.hpp"
#include "actors/observe/monitor/tenants.hpp"
#include "actors/protocol/ending.hpp"
#include "actors/runtime/redact.hpp"
#include "config/config.hpp"

namespace baton::monitor {
namespace {

using Json = nlohmann::ordered_json;
using msg::Vitals;

constexpr int most_requests_listed = 20;

std::string dump(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

double rounded(double value) {
  return std::round(value * 1000) / 1000;
}

// Formats the rows as a text table, with their keys as the header.
std::string table(const Json& rows) {
  if (rows.empty()) return {};
  std::vector<std::string> lines(rows.size() + 1);
  for (const auto& column : rows.front().items()) {
    std::vector<std::string> cells{column.key()};
    for (char& letter : cells.front()) letter = static_cast<char>(std::toupper(letter));
    for (const Json& row : rows) {
      const Json& cell = row[column.key()];
      cells.push_back(cell.is_string() ? cell.get<std::string>() : cell.is_null() ? "-" : cell.dump());
    }
    const std::size_t width = std::ranges::max(cells, {}, &std::string::size).size();
    for (std::size_t line = 0; line < lines.size(); ++line)
      lines[line] += fmt::format("{:<{}}  ", cells[line], width);
  }
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  return text;
}

Json row_of(const Surveyed& actor) {
  const msg::Child& child = actor.child();
  const std::string unasked = is_unresponsive(actor) ? "unresponsive" : child.state();
  return {{"path", path_of(actor)},
          {"pid", child.pid() == 0 ? Json() : Json(child.pid())},
          {"state", actor.has_summary() ? actor.summary().state() : unasked},
          {"restarts", child.restarts()},
          {"mailbox", actor.has_traffic() ? Json(actor.traffic().mailbox()) : Json()},
          {"rate", actor.has_traffic() ? Json(std::lround(actor.traffic().rate())) : Json()},
          {"detail", actor.summary().detail()}};
}

// A supervisor's row shows the restarts of its children, and the pid too if it runs a single process such as
// the front.
Json actor_rows(const msg::Survey& survey) {
  Json rows = Json::array();
  for (const Surveyed& actor : survey.actors()) {
    Json row = row_of(actor);
    if (!rows.empty()) {
      const std::string above = rows.back()["path"];
      const std::string process = actors::unique_name(actor.child().address().process());
      if (process.starts_with(above)) rows.back()["restarts"] = row["restarts"];
      if (process == above) rows.back()["pid"] = row["pid"];
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

Json why_json(const Diagnosis& diagnosis) {
  Json findings = Json::array();
  for (const Finding& finding : diagnosis.findings) {
    findings.push_back({{"cause", finding.cause},
                        {"actors", finding.actors},
                        {"what", finding.what},
                        {"advice", finding.advice}});
  }
  return {{"ok", findings.empty()},          {"findings", findings},           {"load", diagnosis.load},
          {"cache", diagnosis.cache_advice}, {"numerics", diagnosis.numerics}, {"files", diagnosis.files}};
}

Json stage_rows(const Surveyed& gateway) {
  Json rows = Json::array();
  if (!gateway.has_summary()) return rows;
  const auto add = [&](auto stage) {
    const Backlog backlog = backlog_in(gateway, stage);
    rows.push_back({{"stage", actors::stage_name(stage)},
                    {"requests", backlog.requests},
                    {"oldest_s", rounded(backlog.oldest_seconds)}});
  };
  std::ranges::for_each(actors::gateway_stages, add);
  std::ranges::for_each(actors::request_stages, add);
  return rows;
}

// The default tenant is left out until it is used.
Json tenant_rows(const msg::Survey& survey, const Surveyed& gateway) {
  Json rows = Json::array();
  for (const auto& [name, tenant] : tenants_in(survey, gateway)) {
    const msg::TenantUsage::Counts& counts = tenant.usage.counts();
    if (name == config::default_tenant && counts.received() == 0) continue;
    rows.push_back({{"tenant", name},
                    {"weight", tenant.configured.name().empty() ? Json() : Json(tenant.configured.weight())},
                    {"running", tenant.running},
                    {"queued", tenant.queued},
                    {"decode_%", std::lround(100 * tenant.share.held())},
                    {"tokens/s", tenant.lately.output_tokens() / 10},
                    {"prompt_tokens", counts.prompt_tokens()},
                    {"cached_tokens", counts.cached_tokens()},
                    {"output_tokens", counts.output_tokens()},
                    {"refused", counts.refused()},
                    {"rate_limited", counts.rate_limited()},
                    {"preempted", counts.preemptions()}});
  }
  return rows;
}

Json group_rows(const msg::Survey& survey) {
  Json rows = Json::array();
  for (const Surveyed* leader : all_with(survey, Vitals::kGroup)) {
    const msg::GroupVitals& group = vitals_of(*leader).group();
    rows.push_back(
        {{"group", actors::group_of(leader->child().address().process())},
         {"sequences", group.sequences()},
         {"pages", leader->summary().total_pages()},
         {"leased", leader->summary().leased_pages()},
         {"cached", group.cached_pages()},
         {"prefill_tokens/s", std::lround(group.prefill_rate())},
         {"step_ms", rounded(1000 * group.step_seconds())},
         {"tokens/step", group.tokens_per_step() > 0 ? Json(rounded(group.tokens_per_step())) : Json()}});
  }
  return rows;
}

Json draft_rows(const msg::Survey& survey) {
  Json rows = Json::array();
  for (const Surveyed* leader : all_with(survey, Vitals::kGroup)) {
    for (const msg::DraftCount& count : vitals_of(*leader).group().drafts()) {
      if (count.drafted() == 0) continue;
      const double share = static_cast<double>(count.accepted()) / static_cast<double>(count.drafted());
      rows.push_back({{"group", actors::group_of(leader->child().address().process())},
                      {"source", count.source()},
                      {"drafted", count.drafted()},
                      {"accepted", count.accepted()},
                      {"accepted_%", std::lround(100 * share)}});
    }
  }
  return rows;
}

Json node_row(const msg::Survey& survey, const std::string& name, std::string state,
              const std::string& detail) {
  if (std::ranges::count(node_vitals(survey).settings().drained_nodes(), name) > 0) state += ", drained";
  const std::vector<const Surveyed*> nodes = all_with(survey, Vitals::kNode);
  const auto found =
      std::ranges::find(nodes, name, [](const Surveyed* each) { return vitals_of(*each).node().name(); });
  const Surveyed& node = found == nodes.end() ? Surveyed::default_instance() : **found;
  const msg::NodeVitals& own = vitals_of(node).node();
  std::vector<std::string_view> groups;
  std::set<std::string> numerics;
  std::set<std::string> capabilities;
  for (const Surveyed& actor : survey.actors()) {
    if (!node.has_summary() ||
        actor.child().address().process().boot() != node.child().address().process().boot())
      continue;
    if (!vitals_of(actor).has_group()) continue;
    groups.push_back(actors::group_of(actor.child().address().process()));
    numerics.insert(vitals_of(actor).group().numerics_id());
    for (const std::string& each : vitals_of(actor).group().capabilities()) capabilities.insert(each);
  }
  return {{"node", name.empty() ? Json() : Json(name)},
          {"state", state},
          {"coordinator", own.coordinates()},
          {"gateway", node.has_summary() ? Json(own.has_gateway()) : Json()},
          {"version", node.has_summary() ? Json(own.version()) : Json()},
          {"groups", fmt::to_string(fmt::join(groups, " "))},
          {"numerics", fmt::to_string(fmt::join(numerics, " "))},
          {"capabilities", fmt::to_string(fmt::join(capabilities, " "))},
          {"detail", detail}};
}

Json node_rows(const msg::Survey& survey) {
  const msg::Summary& uplink = one_with(survey, Vitals::kUplink).summary();
  const std::string& own_name = node_vitals(survey).name();
  if (is_of_a_worker(survey))
    return Json::array({node_row(survey, own_name, uplink.state(), uplink.detail())});
  Json rows = Json::array({node_row(survey, own_name, "front", "")});
  for (const actors::Standing& worker : workers_in(survey))
    rows.push_back(node_row(survey, worker.name(), actors::standing_name(worker), worker.reason()));
  return rows;
}

Json tier_rows(const msg::Survey& survey, const msg::RequestVitals::Counts& counts) {
  std::int64_t cached = 0;
  std::int64_t pages = 0;
  for (const Surveyed* leader : all_with(survey, Vitals::kGroup)) {
    cached += vitals_of(*leader).group().cached_pages();
    pages += leader->summary().total_pages();
  }
  const msg::TierVitals tiers = all_tiers(survey);
  Json rows = Json::array();
  const auto add = [&](const char* tier, const Json& used, std::int64_t capacity, std::int64_t tokens) {
    const double percent = 100 * static_cast<double>(tokens) / std::max<double>(counts.prompt_tokens(), 1);
    if (capacity > 0)
      rows.push_back(
          {{"tier", tier}, {"pages", capacity}, {"cached", used}, {"hit_%", std::round(10 * percent) / 10}});
  };
  add("device", cached, pages, counts.device_tokens());
  add("host", tiers.host_pages(), tiers.host_capacity(), counts.host_tokens());
  add("storage", {}, tiers.storage_capacity(), counts.storage_tokens());
  return rows;
}

// Lists only the oldest live requests.
Json request_rows(const Surveyed& gateway) {
  Json rows = Json::array();
  for (const auto& request : vitals_of(gateway).requests().live()) {
    if (rows.size() == most_requests_listed) break;
    rows.push_back({{"request", request.name()},
                    {"client_id", request.client_id()},
                    {"stage", actors::stage_name(request.stage())},
                    {"age_s", rounded(seconds_since(gateway, request.arrived_at()))},
                    {"groups", fmt::to_string(fmt::join(request.groups(), " "))}});
    if (!vitals_of(gateway).requests().tenants().empty()) rows.back()["tenant"] = request.tenant();
  }
  return rows;
}

Json status_tables(const msg::Survey& survey) {
  const Surveyed gateway = all_gateways(survey);
  return {{"stages", stage_rows(gateway)},
          {"tenants", tenant_rows(survey, gateway)},
          {"nodes", node_vitals(survey).name().empty() ? Json::array() : node_rows(survey)},
          {"groups", group_rows(survey)},
          {"drafts", draft_rows(survey)},
          {"tiers", tier_rows(survey, vitals_of(gateway).requests().counts())},
          {"requests", request_rows(gateway)}};
}

Json status_json(const msg::Survey& survey) {
  Json status = status_tables(survey);
  status["why"] = why_json(diagnose(survey));
  status["actors"] = actor_rows(survey);
  return status;
}

// Counts become rates a second.
Json history_json(const History& history, History::Time now) {
  const auto ago = [now](History::Time time) {
    return rounded(std::chrono::duration<double>(now - time).count());
  };
  Json points = Json::array();
  for (const auto& [at, seconds, counts, slowest] : history.points()) {
    const auto rate = [seconds = seconds](std::int64_t count) {
      return rounded(static_cast<double>(count) / seconds);
    };
    const auto served = static_cast<double>(counts.first_tokens());
    points.push_back(
        {{"ago_s", ago(at)},
         {"seconds", rounded(seconds)},
         {"prompt_tokens", rate(counts.prompt_tokens())},
         {"output_tokens", rate(counts.output_tokens())},
         {"received", rate(counts.received())},
         {"refused", rate(counts.refused() + counts.rate_limited())},
         {"mean_ttft_s", served > 0 ? Json(rounded(counts.first_token_seconds() / served)) : Json()},
         {"p99_ttft_s", served > 0 ? Json(slowest) : Json()}});
  }
  Json causes = Json::array();
  for (const History::Episode& episode : history.episodes()) {
    causes.push_back({{"cause", episode.cause},
                      {"what", episode.what},
                      {"began_ago_s", ago(episode.began_at)},
                      {"seen_ago_s", ago(episode.seen_at)}});
  }
  return {{"points", points}, {"causes", causes}};
}

}  // namespace

std::string report_actors(const msg::Survey& survey, bool as_json) {
  return as_json ? dump(actor_rows(survey)) : table(actor_rows(survey));
}

std::string report_nodes(const msg::Survey& survey, bool as_json) {
  if (as_json) return dump(node_rows(survey));
  const std::string numerics = diagnose(survey).numerics;
  return table(node_rows(survey)) + (numerics.empty() ? "" : "\n" + numerics + "\n");
}

std::string report_why(const msg::Survey& survey, bool as_json) {
  return as_json ? dump(why_json(diagnose(survey))) : to_text(diagnose(survey));
}

std::string report_status(const msg::Survey& survey, bool as_json) {
  if (as_json) return dump(status_json(survey));
  std::string text = report_why(survey, false);
  for (const Json& rows : status_tables(survey)) text += rows.empty() ? "" : "\n" + table(rows);
  return text;
}

std::string report_status_page(const msg::Survey& survey, const History& history, History::Time now) {
  Json status = status_json(survey);
  status["history"] = history_json(history, now);
  return status.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string report_state(const msg::Survey& survey, const std::string& path) {
  const auto actor = std::ranges::find(survey.actors(), path, path_of);
  if (actor == survey.actors().end())
    throw std::runtime_error(fmt::format("there is no actor {:?}; `actors` lists them", path));
  const actors::MessagePtr state = actors::parse_message(actor->state_type(), actor->state());
  if (!state)
    throw std::runtime_error(fmt::format("{} does not answer; `tail {}` shows what it last did", path, path));
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(*state, &json, options);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return json;
}

}  // namespace baton::monitor

// How a group's counts of drafts show in the metrics and in `top`.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "actors/observe/monitor/metrics.hpp"
#include "actors/observe/monitor/report.hpp"
#include "actors/protocol/addresses.hpp"

namespace baton::monitor {
namespace {

msg::GroupVitals& add_leader(msg::Survey& survey, const std::string& group) {
  msg::SurveyedActor& leader = *survey.add_actors();
  leader.mutable_child()->mutable_address()->mutable_process()->set_name(actors::rank_name(group, 0));
  leader.mutable_summary()->set_total_pages(8);
  return *leader.mutable_summary()->mutable_vitals()->mutable_group();
}

void add_count(msg::GroupVitals& group, const char* source, int drafted, int accepted) {
  msg::DraftCount& count = *group.add_drafts();
  count.set_source(source);
  count.set_drafted(drafted);
  count.set_accepted(accepted);
}

msg::Survey survey_with_drafts() {
  msg::Survey survey;
  add_leader(survey, "prefill-0").set_prefills(true);
  msg::GroupVitals& decode = add_leader(survey, "decode-0");
  decode.set_decodes(true);
  decode.set_tokens_per_step(2.5);
  add_count(decode, "suffix", 30, 6);
  add_count(decode, "grammar", 0, 0);
  add_count(decode, "prediction", 10, 9);
  return survey;
}

TEST_CASE("a group that decodes has metrics for each source of drafts") {
  Exposition page;
  add_metrics(page, survey_with_drafts(), {});
  add_sglang_metrics(page, survey_with_drafts(), {}, "m");
  const std::string text = page.text();
  const std::string sglang = R"({model_name="m",engine_type="decode",tp_rank="0",group="decode-0"})";
  for (const std::string& line : std::vector<std::string>{
           R"(baton_draft_tokens_total{group="decode-0",source="suffix"} 30)",
           R"(baton_accepted_draft_tokens_total{group="decode-0",source="prediction"} 9)",
           R"(baton_draft_tokens_total{group="decode-0",source="head"} 0)",
           R"(baton_tokens_per_step{group="decode-0"} 2.5)", "sglang:spec_accept_length" + sglang + " 2.5",
           "sglang:spec_accept_rate" + sglang + " 0.375"}) {
    CHECK_MESSAGE(text.find(line + "\n") != std::string::npos, line);
  }
  CHECK(text.find(R"(baton_tokens_per_step{group="prefill-0"})") == std::string::npos);
}

TEST_CASE("top lists the sources that have drafted") {
  const auto top = nlohmann::json::parse(report_status(survey_with_drafts(), /*as_json=*/true));
  CHECK(top["groups"][0]["tokens/step"].is_null());
  CHECK(top["groups"][1]["tokens/step"] == 2.5);
  CHECK(top["drafts"] == nlohmann::json::parse(R"([
    {"group": "decode-0", "source": "suffix", "drafted": 30, "accepted": 6, "accepted_%": 20},
    {"group": "decode-0", "source": "prediction", "drafted": 10, "accepted": 9, "accepted_%": 90}])"));
}

}  // namespace
}  // namespace baton::monitor

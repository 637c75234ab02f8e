// Structural tags, as the gateway writes them.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace baton::model::testing {

inline std::string schema_tag(const std::string& schema) {
  return R"({"type": "structural_tag", "format": {"type": "json_schema", "max_whitespace_cnt": 2, )"
         R"("json_schema": )" +
         schema + "}}";
}

inline std::string tag_of(const nlohmann::json& format) {
  return nlohmann::json{{"type", "structural_tag"}, {"format", format}}.dump();
}

inline std::string regex_tag(const std::string& pattern) {
  return tag_of({{"type", "regex"}, {"pattern", pattern}});
}

inline std::string ebnf_tag(const std::string& grammar) {
  return tag_of({{"type", "grammar"}, {"grammar", grammar}});
}

}  // namespace baton::model::testing

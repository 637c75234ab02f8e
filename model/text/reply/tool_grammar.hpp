// The part of a reply's grammar that names a tool and gives its arguments.
#pragma once

#include <string_view>

#include "model/text/reply/expectation.hpp"
#include "model/text/reply/markers.hpp"
#include "model/text/reply/tag_formats.hpp"

namespace baton::model::tags {

class ToolGrammar {
 public:
  // With `is_loose`, only strict tools follow their schemas. The expectation must outlive this.
  ToolGrammar(const Expectation& expectation, bool is_loose);

  // A tool's name, then `after_name`, then `before_arguments` unless that is null, and then the tool's
  // arguments. Throws GrammarError.
  Format name_and_arguments(std::string_view after_name, const Format& before_arguments = {}) const;

 private:
  bool follows_schema(const Tool& tool) const;
  std::string_view style_of_arguments() const;
  Format arguments(const Tool& tool) const;
  Format any_arguments() const;
  Format any_value() const;

  const Expectation& expectation_;
  bool is_loose_;
  ToolDialect dialect_;
  const CallMarkers& markers_;
};

}  // namespace baton::model::tags

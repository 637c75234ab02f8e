#include "model/text/template/continuation.hpp"

#include <nlohmann/json.hpp>

#include "model/text/template/jinja/fail.hpp"
#include "model/text/utf8.hpp"

namespace baton::model {

std::string render_to_continue(const ChatTemplate& chat_template, nlohmann::ordered_json variables,
                               const std::string& field) {
  // The space after the mark shows whether the template trims the text.
  const std::string mark = "_730419_CUT_HERE";
  nlohmann::ordered_json& last = variables.at("messages").back();
  last[field] = last.value(field, "") + mark + ' ';
  if (field == "reasoning_content") last["thinking"] = last[field];
  variables["add_generation_prompt"] = false;

  const std::string whole = chat_template.render(variables);
  const std::size_t cut = whole.rfind(mark);
  if (cut == std::string::npos) jinja::fail("it does not show the last message's {}", field);
  const std::string_view prompt = std::string_view(whole).substr(0, cut);
  const bool is_trimmed = whole[cut + mark.size()] != ' ';
  return std::string(is_trimmed ? trim_end(prompt, is_white_space) : prompt);
}

}  // namespace baton::model

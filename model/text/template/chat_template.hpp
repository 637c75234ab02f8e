// A model's chat template, which turns a conversation into a prompt as transformers does.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "model/text/template/jinja/template_error.hpp"

namespace baton::model {

// Immutable, so any thread may use it. Copies share the parsed template.
class ChatTemplate {
 public:
  // Reads chat_template.jinja, or else the template in tokenizer_config.json. Without either, DeepSeek-V3.2
  // and V4 get their own encodings, and other models get none. A `file` takes the place of all these.
  // A Jinja construct, filter or test that we lack is refused here, by name.
  static std::optional<ChatTemplate> load(const std::filesystem::path& folder,
                                          const std::filesystem::path& file = {});

  // `variables` is an object: messages, add_generation_prompt, tools and any further keyword arguments.
  // The model's bos_token, eos_token and the like are added. Throws TemplateError.
  // A tool call's arguments are an object, which becomes JSON text for a template that needs that.
  // Tools that the template would ignore are described in the system prompt. Calls and results that it would
  // ignore are written into the messages' text.
  // The prompt already holds its special tokens, so encode it without adding them.
  std::string render(const nlohmann::ordered_json& variables) const;

  // Whether the template's source, or our description of the tools for it, has this text.
  bool mentions(std::string_view text) const;
  // Whether the template has no support for tools, so that the model learns how to call them only from our
  // description.
  bool teaches_calls() const;

  // What the template puts between a message's text parts. None if it takes only strings.
  const std::optional<std::string>& part_separator() const;

 private:
  struct Parts;
  explicit ChatTemplate(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace baton::model

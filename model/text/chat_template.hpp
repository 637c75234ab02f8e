// A model's chat template, which turns a conversation into a prompt as transformers does.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "model/text/template_error.hpp"

namespace baton::model {

// Immutable, so any thread may use it. Copies share the parsed template.
class ChatTemplate {
 public:
  // Reads chat_template.jinja, or else the template in tokenizer_config.json. Without either, DeepSeek-V4
  // gets its own encoding and other models get none.
  // A Jinja construct, filter or test that we lack is refused here, by name.
  static std::optional<ChatTemplate> load(const std::filesystem::path& folder);

  // `variables` is an object: messages, add_generation_prompt, tools and any further keyword arguments.
  // The model's bos_token, eos_token and the like are added. Throws TemplateError.
  // The prompt already holds its special tokens, so encode it without adding them.
  std::string render(const nlohmann::ordered_json& variables) const;

 private:
  struct Parts;
  explicit ChatTemplate(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace baton::model

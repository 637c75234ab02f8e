#include "model/text/tokenizer/tokenizer_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "model/text/model_folder.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

// Tables are indexed by id. The largest published vocabularies are a sixteenth of this.
constexpr Token max_token_id = 1 << 22;
// Bounds recursion, here and while encoding. Published sequences have fewer than ten steps.
constexpr std::size_t max_steps = 64;
// Published tokenizers at most double a text, or turn a space into three bytes.
constexpr int max_growth = 32;

[[noreturn]] void refuse(std::string_view what, std::string_view name) {
  throw std::runtime_error(fmt::format("{} '{}' is not supported", what, name));
}

const json& required(const json& object, const char* key) {
  const json& value = member(object, key);
  if (value.is_null()) throw std::runtime_error(fmt::format("'{}' is missing", key));
  return value;
}

std::string text_of(const json& object, const char* key) {
  const json& value = required(object, key);
  if (!value.is_string()) throw std::runtime_error(fmt::format("'{}' must be a string", key));
  return value.get<std::string>();
}

std::string nonempty_text_of(const json& object, const char* key) {
  std::string text = text_of(object, key);
  if (text.empty()) throw std::runtime_error(fmt::format("'{}' must not be empty", key));
  return text;
}

bool flag_of(const json& object, const char* key, bool fallback = false) {
  const json& value = member(object, key);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) throw std::runtime_error(fmt::format("'{}' must be true or false", key));
  return value.get<bool>();
}

Token read_id(const json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() > max_token_id) {
    throw std::runtime_error(fmt::format("token ids must be whole numbers from 0 to {}", max_token_id));
  }
  return id.get<Token>();
}

// A stage is null, one step, or a Sequence whose list under `list_key` holds further stages.
std::vector<const json*> steps_of(const json& stage, const char* list_key) {
  std::vector<const json*> steps;
  std::vector<const json*> pending{&stage};
  while (!pending.empty()) {
    const json& step = *pending.back();
    pending.pop_back();
    if (step.is_null()) continue;
    if (text_of(step, "type") == "Sequence") {
      const json& list = required(step, list_key);
      for (auto item = list.rbegin(); item != list.rend(); ++item) pending.push_back(&*item);
    } else {
      steps.push_back(&step);
    }
  }
  if (steps.size() > max_steps) throw std::runtime_error(fmt::format("more than {} {}", max_steps, list_key));
  return steps;
}

Replace read_replace(const json& step) {
  const json& pattern = required(step, "pattern");
  if (pattern.contains("Regex")) refuse("the Replace pattern", "Regex");
  return {.from = nonempty_text_of(pattern, "String"), .to = text_of(step, "content")};
}

Normalizer read_normalizer(const json& stage) {
  Normalizer normalizer;
  for (const json* step : steps_of(stage, "normalizers")) {
    const std::string type = text_of(*step, "type");
    if (type == "NFC") {
      normalizer.emplace_back(Nfc{});
    } else if (type == "Prepend") {
      normalizer.emplace_back(Prepend{text_of(*step, "prepend")});
    } else if (type == "Replace") {
      normalizer.emplace_back(read_replace(*step));
    } else {
      refuse("the normalizer", type);
    }
  }
  return normalizer;
}

PreTokenizerStep read_split(const json& step) {
  const std::string behavior = text_of(step, "behavior");
  const json& pattern = member(step, "pattern");
  if (behavior == "MergedWithPrevious" && pattern.contains("String") && !flag_of(step, "invert"))
    return SplitAfter{nonempty_text_of(pattern, "String")};
  // `invert` swaps the matches and the stretches between them, which Isolated treats alike.
  if (behavior != "Isolated") refuse("the Split behavior", behavior);
  if (pattern.contains("String")) refuse("the Split pattern", "String");
  // tokenizers 1.0 can write the pattern as an object that also names its dialect.
  const json& regex = required(required(step, "pattern"), "Regex");
  return Split(regex.is_object() ? text_of(regex, "pattern") : text_of(pattern, "Regex"));
}

void add_byte_level(const json& step, std::vector<PreTokenizerStep>& steps) {
  if (flag_of(step, "add_prefix_space", true)) steps.emplace_back(PrefixSpace{});
  if (flag_of(step, "use_regex", true)) steps.emplace_back(Split(gpt2_pattern));
  steps.emplace_back(ByteLevel{});
}

Metaspace::PrependTo read_prepend_scheme(const json& step) {
  if (!flag_of(step, "add_prefix_space", true)) return Metaspace::PrependTo::none;
  const std::string scheme = step.value("prepend_scheme", "always");
  if (scheme == "always") return Metaspace::PrependTo::all;
  if (scheme == "first") return Metaspace::PrependTo::first;
  if (scheme == "never") return Metaspace::PrependTo::none;
  refuse("the prepend_scheme", scheme);
}

Metaspace read_metaspace(const json& step) {
  return {.marker = nonempty_text_of(step, "replacement"),
          .prepend_to = read_prepend_scheme(step),
          .split = flag_of(step, "split", true)};
}

std::vector<PreTokenizerStep> read_pre_tokenizer(const json& stage) {
  std::vector<PreTokenizerStep> steps;
  for (const json* step : steps_of(stage, "pretokenizers")) {
    const std::string type = text_of(*step, "type");
    if (type == "Split") {
      steps.emplace_back(read_split(*step));
    } else if (type == "Digits") {
      steps.emplace_back(Split(digits_pattern(flag_of(*step, "individual_digits"))));
    } else if (type == "ByteLevel") {
      add_byte_level(*step, steps);
    } else if (type == "Metaspace") {
      steps.emplace_back(read_metaspace(*step));
    } else {
      refuse("the pre-tokenizer", type);
    }
  }
  return steps;
}

Bpe::Options read_model_options(const json& model) {
  // The oldest files name no type.
  const std::string type = model.value("type", "BPE");
  if (type != "BPE") refuse("the model", type);
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json& value = member(model, key);
    if (!value.is_null() && value != "" && value != 0) refuse("the BPE option", key);
  }
  Bpe::Options options{.byte_fallback = flag_of(model, "byte_fallback"),
                       .fuse_unknown = flag_of(model, "fuse_unk"),
                       .ignore_merges = flag_of(model, "ignore_merges")};
  if (!member(model, "unk_token").is_null()) options.unknown_token = text_of(model, "unk_token");
  return options;
}

std::pair<std::string_view, std::string_view> read_merge(const json& merge) {
  if (merge.is_array() && merge.size() == 2) {
    return {merge[0].get_ref<const std::string&>(), merge[1].get_ref<const std::string&>()};
  }
  const std::string_view both = merge.is_string() ? merge.get_ref<const std::string&>() : std::string_view();
  const std::size_t space = both.find(' ');
  if (space == std::string_view::npos) throw std::runtime_error("each merge must name two tokens");
  return {both.substr(0, space), both.substr(space + 1)};
}

Bpe read_model(const json& model) {
  const Bpe::Options options = read_model_options(model);
  const json& entries = required(model, "vocab");
  if (!entries.is_object()) throw std::runtime_error("'vocab' must be an object");
  Vocabulary vocabulary(entries.size());
  for (const auto& [spelling, id] : entries.items()) vocabulary.emplace(spelling, read_id(id));

  Bpe bpe(std::move(vocabulary), options);
  for (const json& merge : required(model, "merges")) {
    const auto [left, right] = read_merge(merge);
    bpe.add_merge(left, right);
  }
  return bpe;
}

std::vector<AddedToken> read_added_tokens(const json& list) {
  std::vector<AddedToken> tokens;
  for (const json& token : list) {
    const bool special = flag_of(token, "special");
    tokens.push_back({.id = read_id(required(token, "id")),
                      .content = text_of(token, "content"),
                      .single_word = flag_of(token, "single_word"),
                      .lstrip = flag_of(token, "lstrip"),
                      .rstrip = flag_of(token, "rstrip"),
                      .normalized = flag_of(token, "normalized", !special),
                      .special = special});
  }
  return tokens;
}

// The step's template for a single text goes around what earlier steps have built.
Frame wrap_frame(const Frame& inner, const json& step) {
  Frame outer;
  int texts = 0;
  for (const json& item : required(step, "single")) {
    if (item.contains("Sequence")) {
      outer.before.insert(outer.before.end(), inner.before.begin(), inner.before.end());
      outer.after = inner.after;
      ++texts;
      continue;
    }
    const std::string name = text_of(required(item, "SpecialToken"), "id");
    const json& special = required(required(step, "special_tokens"), name.c_str());
    for (const json& id : required(special, "ids")) {
      (texts == 0 ? outer.before : outer.after).push_back(read_id(id));
    }
  }
  if (texts != 1) throw std::runtime_error("TemplateProcessing must hold the text exactly once");
  return outer;
}

Frame read_post_processor(const json& stage) {
  Frame frame;
  for (const json* step : steps_of(stage, "processors")) {
    const std::string type = text_of(*step, "type");
    if (type == "TemplateProcessing") {
      frame = wrap_frame(frame, *step);
    } else if (type != "ByteLevel") {  // Which only adjusts offsets.
      refuse("the post-processor", type);
    }
  }
  return frame;
}

LeadingSpace read_strip(const json& step) {
  const json& start = required(step, "start");
  if (text_of(step, "content") != " " || required(step, "stop") != 0 || (start != 0 && start != 1)) {
    throw std::runtime_error("the decoder 'Strip' is supported only for one leading space");
  }
  return start == 1 ? LeadingSpace::first_dropped : LeadingSpace::kept;
}

// Replace, ByteFallback, Fuse and Strip. Only in this order can tokens be decoded one at a time.
Decoding read_sentencepiece_decoder(const std::vector<const json*>& steps) {
  auto next = steps.begin();
  const auto take = [&](const char* type) {
    return next != steps.end() && text_of(**next, "type") == type ? *next++ : nullptr;
  };
  Decoding decoding;
  if (const json* step = take("Replace")) decoding.replace = read_replace(*step);
  decoding.byte_fallback = take("ByteFallback") != nullptr;
  if (take("Fuse") != nullptr) {
    if (const json* step = take("Strip")) decoding.leading_space = read_strip(*step);
  }
  if (next != steps.end()) {
    throw std::runtime_error(fmt::format("the decoder '{}' is not supported as step {}",
                                         text_of(**next, "type"), next - steps.begin() + 1));
  }
  return decoding;
}

Decoding read_decoder(const json& stage) {
  const auto steps = steps_of(stage, "decoders");
  const std::string only_type = steps.size() == 1 ? text_of(*steps.front(), "type") : "";
  if (only_type == "ByteLevel") return {.byte_level = true};
  if (only_type != "Metaspace") return read_sentencepiece_decoder(steps);
  const Metaspace metaspace = read_metaspace(*steps.front());
  const bool prepends = metaspace.prepend_to != Metaspace::PrependTo::none;
  return {.replace = Replace{.from = metaspace.marker, .to = " "},
          .leading_space = prepends ? LeadingSpace::dropped_from_first_token : LeadingSpace::kept};
}

void check_frame(const TokenizerFile& file) {
  Token highest = -1;
  for (const auto& entry : file.model.vocabulary()) highest = std::max(highest, entry.second);
  for (const AddedToken& token : file.added_tokens) highest = std::max(highest, token.id);
  for (const auto* side : {&file.frame.before, &file.frame.after}) {
    const auto stray = std::ranges::find_if(*side, [&](Token token) { return token > highest; });
    if (stray == side->end()) continue;
    throw std::runtime_error(
        fmt::format("the post-processor adds id {}, which the vocabulary lacks", *stray));
  }
}

// Steps that each lengthen the text multiply, so a few dozen could fill any memory from one letter.
void check_growth(const TokenizerFile& file) {
  double growth = 1;
  const auto replace = [&](std::size_t from, std::size_t to) {
    if (to > from) growth *= static_cast<double>(to) / static_cast<double>(from);
  };
  for (const auto& step : file.normalizer) {
    if (const auto* rule = std::get_if<Replace>(&step)) replace(rule->from.size(), rule->to.size());
  }
  for (const PreTokenizerStep& step : file.pre_tokenizer) {
    if (const auto* rule = std::get_if<Metaspace>(&step)) replace(1, rule->marker.size());
    if (std::holds_alternative<ByteLevel>(step)) replace(1, 2);
  }
  if (growth > max_growth) {
    throw std::runtime_error(fmt::format("its steps can make a text over {} times as long", max_growth));
  }
}

// Truncation and padding are left unread: transformers turns both off unless its caller asks for them.
TokenizerFile read_stages(const json& file) {
  if (!member(file, "piece_normalizer").is_null()) refuse("the stage", "piece_normalizer");
  return {.model = read_model(required(file, "model")),
          .added_tokens = read_added_tokens(member(file, "added_tokens")),
          .normalizer = read_normalizer(member(file, "normalizer")),
          .pre_tokenizer = read_pre_tokenizer(member(file, "pre_tokenizer")),
          .frame = read_post_processor(member(file, "post_processor")),
          .decoding = read_decoder(required(file, "decoder"))};
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  const json file = read_json_object(path);
  try {
    TokenizerFile stages = read_stages(file);
    check_frame(stages);
    check_growth(stages);
    return stages;
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace baton::model

#include "model/text/grammar/schema/schema_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <utility>

#include "model/text/grammar/schema/errors.hpp"
#include "model/text/grammar/schema/gemma_notation.hpp"
#include "model/text/grammar/schema/shapes.hpp"

namespace baton::model::grammar {
namespace {

// A numeral may be this much longer than the shortest. A model that repeats a digit is then forced to end the
// number.
constexpr int spare_digits = 40;

// Unique items come in any order up to this many values, which takes a rule for each subset. Past it they
// come in the schema's order.
constexpr std::size_t most_shuffled_values = 8;

// Optional keys in one rule. With a rule for each, the parser would go through a thousand rules to skip as
// many keys.
constexpr std::size_t most_options = 32;

// One argument is `open`, its key, `before_text` or `before_json`, its value, and `close`.
struct XmlStyle {
  std::string_view name;
  std::string_view open;
  std::string_view before_text;
  std::string_view before_json;
  std::string_view close;
  std::string_view end_marker;  // Which no value may hold.
};

constexpr std::array xml_styles{
    XmlStyle{"deepseek_xml", "<｜DSML｜parameter name=\"", R"(" string="true">)", R"(" string="false">)",
             "</｜DSML｜parameter>", "</｜DSML｜parameter>"},
    XmlStyle{"qwen_xml", "<parameter=", ">\n", ">\n", "\n</parameter>\n", "</parameter>"},
    XmlStyle{"glm_xml", "<arg_key>", "<arg_value>", "<arg_value>", "</arg_value>", "</arg_value>"},
};

// The texts that the parser may take for one of the types, strings aside. It reads Python's words too.
Language like_json(JsonTypes types) {
  thread_local std::map<JsonTypes, Language> made;  // Each argument of each tool needs one.
  if (const auto known = made.find(types); known != made.end()) return known->second;
  constexpr std::array<std::pair<JsonTypes, std::string_view>, 6> looks{
      {{json_integer, "-?[0-9]+"},
       {json_fraction, "-?[0-9]+[.eE][0-9.eE+-]+"},
       {json_boolean, "[tT]rue|[fF]alse"},
       {json_null, "null|None"},
       {json_array, R"(\[.*\])"},
       {json_object, R"(\{.*\})"}}};
  std::vector<std::string_view> patterns;
  for (const auto& [type, pattern] : looks) {
    if ((types & type) != 0) patterns.push_back(pattern);
  }
  if (patterns.empty()) return {};
  return made[types] = full_matches(fmt::format(R"((?s)\s*({})\s*)", fmt::join(patterns, "|")));
}

// One of a list's entries, which may appear at most once.
const Language& holding_end_marker(const XmlStyle& style) {
  thread_local std::map<std::string_view, Language> made;
  if (!made.contains(style.name)) made[style.name] = containing(style.end_marker);
  return made[style.name];
}

class SchemaRules {
 public:
  SchemaRules(SchemaValues& values, const Layout& layout, TerminalNumbers& terminals)
      : values_(values),
        parameter_types_(layout.parameter_types),
        rules_(terminals),
        is_gemma_(layout.style == "gemma") {
    const auto style = std::ranges::find(xml_styles, layout.style, &XmlStyle::name);
    if (style == xml_styles.end() && layout.style != "json" && !is_gemma_) {
      throw GrammarError(
          fmt::format("the style '{}' is not json, gemma, deepseek_xml, qwen_xml or glm_xml", layout.style));
    }
    if (style != xml_styles.end()) {
      xml_ = &*style;
      excluded_.push_back(holding_end_marker(*xml_));
    }
    if (is_gemma_) excluded_.push_back(holding_gemma_quote());
    for (const std::string& text : layout.excludes) excluded_.push_back(containing(text));
    blanks_ = rules_.terminal(runs_of({{'\t', '\n'}, {' ', ' '}}, 0, layout.max_whitespace));
    comma_ = rules_.sequence({blanks_, rules_.literal(","), blanks_});
  }

  SchemaGrammar grammar(bool may_relax) {
    const Schema* empty = &values_.document().root();
    const Schemas root{empty};
    const Rule whole = xml_ == nullptr ? value(root) : xml_arguments(root);
    if (may_relax && !rules_.find_finishable()[whole]) relax_empty_members();
    SchemaGrammar result{rules_.ebnf(whole)};
    if (result.ebnf) return result;
    const std::vector<bool> finishable = rules_.find_finishable();
    for (const auto& [key, rule] : value_rules_) {
      if (finishable[rule] || key.first.empty() || key.second != all_types) continue;
      if (key.first[0]->types != 0 && key.first[0]->path.size() > empty->path.size()) empty = key.first[0];
    }
    result.empty_at = fmt::format("{} ({})", empty->path, fmt::join(empty->keywords, ", "));
    return result;
  }

 private:
  // The members of a JSON object, or the elements of a call's arguments.
  enum class Members : std::uint8_t { json, xml };

  // One of a list's entries, which comes once at most.
  struct Entry {
    Rule head;  // Enough to tell it from the others, such as its key.
    Rule tail = Rules::empty;
    bool is_required = false;
  };

  // A list's rules end with its ending. If they could end after any entry, the parser would leave them all,
  // and come back, for each token that may finish a value.
  struct Punctuation {
    Rule separator;
    Rule ending;
  };

  struct RequiredMember {
    Entry entry;
    Members members;
    JsonTypes read_as;
  };

  // Inner members come first, so an object that is empty only for one of them keeps its other properties.
  void relax_empty_members() {
    std::vector<bool> finishable = rules_.find_finishable();
    for (const RequiredMember& each : std::exchange(required_members_, {})) {
      if (finishable[each.entry.tail]) continue;
      rules_.define(each.entry.tail, {{member(each.entry.head, {}, each.members, each.read_as).tail}});
      finishable = rules_.find_finishable();
    }
  }

  // XGrammar makes a mask for each byte of a literal, wherever it stands. All the tools share one terminal.
  Rule xml_marker(std::string_view text) { return rules_.terminal(just({std::string(text)})); }

  Rule value(const Schemas& schemas, Types types = all_types) {
    if (const auto known = value_rules_.find({schemas, types}); known != value_rules_.end())
      return known->second;
    const Rule rule = value_rules_[{schemas, types}] = rules_.declare();
    std::vector<std::string> texts;
    for (const Json* listed : listed_values(schemas, types)) {
      texts.push_back(spelling_of(*listed));
      if (is_gemma_ && listed->is_null()) texts.emplace_back("None");  // As its first templates print it.
    }
    std::vector<Sequence> options{{rules_.terminal(just(texts))}};
    for (const Branch& branch : values_.branches(schemas)) {
      const Types open = branch.values() == nullptr ? branch.intended_types() & types : 0;
      if ((open & string_type) != 0) options.push_back({quoted_strings(strings(branch))});
      if ((open & number_types) != 0) options.push_back({number(branch)});
      if ((open & array_type) != 0) options.push_back({array(branch)});
      if ((open & object_type) != 0) options.push_back({object(branch, Members::json)});
    }
    rules_.define(rule, {{rules_.choice(std::move(options))}});
    return rule;
  }

  // Takes one of listed_values().
  std::string spelling_of(const Json& listed) const {
    return is_gemma_ ? gemma_value(listed).value_or("") : listed.dump();
  }

  Rule quoted_strings(const Language& texts) {
    return is_gemma_ ? gemma_strings(texts, rules_) : rules_.terminal(texts, Spelling::json_string);
  }

  std::string spelled_key(const std::string& key, Members members) const {
    if (members == Members::xml) return key;
    return is_gemma_ ? gemma_key(key) : Json(key).dump();
  }

  Rule spelled_keys(const Language& keys, Members members) {
    if (members == Members::xml) return rules_.terminal(keys);
    return is_gemma_ ? gemma_keys(keys, rules_) : quoted_strings(keys);
  }

  bool is_excluded(std::string_view text) const {
    return std::ranges::any_of(excluded_, [&](const Language& texts) { return texts.has(text); });
  }

  // The valid values of enums, and of the types that have few.
  std::vector<const Json*> listed_values(const Schemas& schemas, Types types) {
    static const std::array<Json, 3> words{nullptr, false, true};
    static const std::vector<const Json*> word_values{&words[0], &words[1], &words[2]};
    std::vector<const Json*> valid;
    for (const Branch& branch : values_.branches(schemas)) {
      const Types wanted = types & branch.intended_types();
      for (const Json* listed : branch.values() != nullptr ? *branch.values() : word_values) {
        if ((type_of(*listed) & wanted) == 0 || !values_.fits(*listed, branch, Reading::sure)) continue;
        if (is_gemma_ && !gemma_value(*listed)) continue;
        if (excluded_.empty() || !is_excluded(listed->dump())) valid.push_back(listed);
      }
    }
    return valid;
  }

  Language strings(const Branch& branch) {
    Language language = values_.without_excluded(values_.strings(branch, Reading::sure), branch, string_type);
    for (const Language& texts : excluded_) language = difference(language, texts);
    return language;
  }

  // All the strings of the schemas. The languages stay apart, as each has its own longest length.
  std::vector<Language> all_strings(const Schemas& schemas) {
    std::vector<std::string> texts;
    for (const Json* listed : listed_values(schemas, string_type))
      texts.push_back(listed->get<std::string>());
    std::vector<Language> languages{just(texts)};
    for (const Branch& branch : values_.branches(schemas)) {
      if (branch.values() == nullptr && (branch.intended_types() & string_type) != 0)
        languages.push_back(strings(branch));
    }
    return languages;
  }

  Rule number(const Branch& branch) {
    const bool has_fractions = (branch.types & fraction_type) != 0;
    const bool is_free = has_fractions && branch.exclusions.empty() &&
                         branch.part_with(&Schema::bounds) == nullptr &&
                         branch.part_with(&Schema::multiple_of) == nullptr;
    Language language =
        is_free ? free_numerals() : intersection(values_.numbers(branch), exact_numerals(has_fractions));
    language = values_.without_excluded(std::move(language), branch, number_types);
    if (!language.is_empty()) language.max_length = language.states[0].shortest + spare_digits;
    return rules_.terminal(language);
  }

  Punctuation json_punctuation(std::string_view close) {
    return {comma_, rules_.sequence({blanks_, rules_.literal(close)})};
  }

  // `entries` are at least one, with their ending.
  Rule enclosed(std::string_view open, Rule entries, bool may_be_empty, std::string_view close) {
    return rules_.sequence(
        {rules_.literal(open), blanks_,
         rules_.choice({{entries}, {may_be_empty ? rules_.literal(close) : Rules::nothing}})});
  }

  Rule after_entry(Punctuation marks, Rule rest, bool may_end) {
    return rules_.choice({{marks.separator, rest}, {may_end ? marks.ending : Rules::nothing}});
  }

  // A list of at least one `rule`.
  Rule separated(Rule rule, Punctuation marks, int least, int most) {
    if (most < 1) return Rules::nothing;
    const int more = most == unbounded ? unbounded : most - 1;
    return rules_.sequence(
        {rule, rules_.repeat(rules_.sequence({marks.separator, rule}), std::max(least - 1, 0), more),
         marks.ending});
  }

  // At least one entry: some of `entries` in their order, and then any number of `other`.
  Rule in_order(const std::vector<Entry>& entries, Rule other, Punctuation marks, Counts counts) {
    const auto size = static_cast<int>(entries.size());
    // Past this many entries, their number no longer matters.
    const bool is_bounded = counts.most < size || (counts.most != unbounded && other != Rules::nothing);
    const int counted = std::min(size, is_bounded ? counts.most : counts.least);
    std::vector<Rule> rests;  // What may come from `index` on, by how many entries came before.
    std::vector<std::vector<Sequence>> options;  // Those of each of `rests`.
    for (int before = 0; before <= counted; ++before) {
      rests.push_back(
          separated(other, marks, counts.least - before, is_bounded ? counts.most - before : unbounded));
      options.push_back({{rests.back()}});
    }
    bool may_end = true;
    for (int index = size - 1; index >= 0; --index) {
      for (int before = 0; before <= std::min(index, counted); ++before) {
        const Rule after =
            after_entry(marks, rests[std::min(before + 1, counted)], may_end && before + 1 >= counts.least);
        const Rule head = before < counts.most ? entries[index].head : Rules::nothing;
        if (options[before].size() == most_options) options[before] = {{rests[before]}};
        if (entries[index].is_required) options[before].clear();
        options[before].push_back({rules_.sequence({head, rules_.sequence({entries[index].tail, after})})});
        rests[before] = rules_.choice(options[before]);
      }
      may_end = may_end && !entries[index].is_required;
    }
    return rests[0];
  }

  // At least one of `entries`, each once at most.
  Rule in_any_order(const std::vector<Entry>& entries, Counts counts) {
    std::vector<Rule> rests(std::size_t{1} << entries.size());  // By the set of those that came before.
    for (std::size_t used = rests.size(); used-- > 0;) {
      const int count = std::popcount(used) + 1;
      std::vector<Sequence> options;
      for (std::size_t index = 0; index < entries.size() && count <= counts.most; ++index) {
        if ((used >> index & 1) != 0) continue;
        const Rule rest = rests[used | std::size_t{1} << index];
        options.push_back(
            {entries[index].head, after_entry(json_punctuation("]"), rest, count >= counts.least)});
      }
      rests[used] = rules_.choice(std::move(options));
    }
    return rests[0];
  }

  bool has_few_values(const Schemas& schemas) {
    return std::ranges::all_of(values_.branches(schemas), [](const Branch& branch) {
      return branch.values() != nullptr || (branch.types & ~(null_type | boolean_type)) == 0;
    });
  }

  Rule unique_items(const Schemas& schemas, Counts counts) {
    std::set<std::string> seen;
    std::vector<Entry> entries;
    for (const Json* listed : listed_values(schemas, all_types)) {
      if (seen.insert(canonical_text(*listed)).second) {
        entries.push_back({rules_.terminal(just({spelling_of(*listed)}))});
      }
    }
    if (entries.size() <= most_shuffled_values) return in_any_order(entries, counts);
    return in_order(entries, Rules::nothing, json_punctuation("]"), counts);
  }

  Rule array(const Branch& branch) {
    const std::optional<Counts> counts = array_shape(values_, branch);
    if (!counts) return Rules::nothing;
    const int tuple = std::min(static_cast<int>(branch.tuple_length()), counts->most);
    if (const Schema* owner = branch.part_with(&Schema::has_unique_items);
        owner != nullptr && counts->most > 1) {
      if (tuple == 0 && has_few_values(branch.for_item(0))) {
        return enclosed("[", unique_items(branch.for_item(0), *counts), counts->least == 0, "]");
      }
      values_.document().cannot_enforce(*owner, "uniqueItems", "the items are not from an enum");
    }
    const Punctuation marks = json_punctuation("]");
    const int others = counts->most == unbounded ? unbounded : counts->most - tuple;
    Rule items = others == 0 ? Rules::nothing
                             : separated(value(branch.for_item(tuple)), marks, counts->least - tuple, others);
    for (int index = tuple - 1; index >= 0; --index) {
      items = rules_.sequence(
          {value(branch.for_item(index)), after_entry(marks, items, index + 1 >= counts->least)});
    }
    return enclosed("[", items, counts->least == 0, "]");
  }

  Entry member(Rule key, const Schemas& schemas, Members members, JsonTypes read_as) {
    if (key == Rules::nothing) return {key};
    if (members == Members::xml) {
      return {rules_.sequence({xml_marker(xml_->open), key}), after_xml_key(schemas, read_as)};
    }
    return {key, rules_.sequence({blanks_, rules_.literal(":"), blanks_, value(schemas)})};
  }

  Entry named_member(const Branch& branch, const std::string& key, Members members) {
    const bool breaks_xml = members == Members::xml && !xml_keys().has(key);
    if (breaks_xml || is_excluded(key) || !values_.matches(key, branch.for_keys(), Reading::sure)) {
      return {Rules::nothing};
    }
    const Rule spelled = rules_.literal(spelled_key(key, members));
    return member(spelled, branch.for_member(key, Reading::sure), members, parameter_types_.of(key));
  }

  // The members whose keys are not `taken` and match `chosen` but no other pattern. If `chosen` is null, the
  // keys match no pattern.
  Rule patterned_member(const Branch& branch, const Language& taken, const Pattern* chosen, Members members) {
    Schemas schemas;
    std::vector<const Language*> avoided{&taken};
    for (const Schema* part : branch.parts) {
      const Schema* schema = part->other_properties;
      for (const auto& [pattern, inner] : part->pattern_properties) {
        if (pattern == chosen) schema = inner;
        if (pattern != chosen) avoided.push_back(&pattern->in(Reading::possible));
      }
      if (schema != nullptr) schemas.push_back(schema);
    }
    if (values_.is_surely_empty(schemas)) return Rules::nothing;
    std::vector<Sequence> keys;
    for (Language language : all_strings(branch.for_keys())) {
      if (chosen != nullptr) language = intersection(language, chosen->sure);
      if (members == Members::xml) language = intersection(language, xml_keys());
      for (const Language* texts : avoided) language = difference(language, *texts);
      keys.push_back({spelled_keys(language, members)});
    }
    const Entry entry = member(rules_.choice(std::move(keys)), schemas, members, parameter_types_.others);
    return rules_.sequence({entry.head, entry.tail});
  }

  // A schema that lists properties allows further keys only if it mentions further keys, or needs them.
  Rule other_member(const Branch& branch, const Language& taken, bool is_needed, Members members) {
    std::vector<Sequence> options;
    for (const Schema* part : branch.parts) {
      for (const auto& property : part->pattern_properties) {
        options.push_back({patterned_member(branch, taken, property.first, members)});
      }
    }
    if (is_needed || branch.part_with(&Schema::other_properties) != nullptr ||
        branch.part_with(&Schema::lists_properties) == nullptr) {
      options.push_back({patterned_member(branch, taken, nullptr, members)});
    }
    return rules_.choice(std::move(options));
  }

  Rule object(const Branch& branch, Members members) {
    const std::optional<ObjectShape> shape = object_shape(values_, branch);
    if (!shape) return Rules::nothing;
    std::vector<std::string> keys = branch.named_keys();
    // Keys from an enum are as good as named, and then none can come twice.
    if (branch.part_with(&Schema::lists_properties) == nullptr && has_few_values(branch.for_keys())) {
      for (const Json* key : listed_values(branch.for_keys(), string_type)) {
        if (std::ranges::count(keys, key->get<std::string>()) == 0) keys.push_back(key->get<std::string>());
      }
    }
    if (is_gemma_) sort_as_gemma(keys);
    std::vector<Entry> entries;
    for (const std::string& key : keys) {
      if (shape->omitted.contains(key)) continue;
      entries.push_back(named_member(branch, key, members));
      entries.back().is_required = shape->required.contains(key);
      if (entries.back().is_required)
        required_members_.push_back({entries.back(), members, parameter_types_.of(key)});
    }
    keys.insert(keys.end(), shape->omitted.begin(), shape->omitted.end());
    const Counts counts = branch.counts(&Schema::property_count);
    const Rule other = other_member(branch, just(keys), counts.least > std::ssize(entries), members);

    const Punctuation marks =
        members == Members::json ? json_punctuation("}") : Punctuation{xml_separator(), xml_separator()};
    Rule list = in_order(entries, other, marks, counts);
    // The model may repeat a key that it makes up, so all such keys count as one toward minProperties.
    if (other != Rules::nothing && counts.least > std::ssize(shape->required) + 1) {
      if (counts.least <= std::ssize(entries)) {
        list = in_order(entries, Rules::nothing, marks, counts);
      } else {
        const auto sets_least = [&](const Schema* part) {
          return part->property_count.least == counts.least;
        };
        values_.document().cannot_enforce(**std::ranges::find_if(branch.parts, sets_least), "minProperties",
                                          "the model could repeat a key of its own");
      }
    }
    const bool may_be_empty = counts.least == 0 && shape->required.empty();
    if (members == Members::json) return enclosed("{", list, may_be_empty, "}");
    const Rule lead = xml_->name == "deepseek_xml" ? blanks_ : Rules::empty;
    return rules_.sequence({lead, rules_.choice({{list}, {may_be_empty ? Rules::empty : Rules::nothing}})});
  }

  static const Language& xml_keys() {
    static const Language keys = full_matches(R"([^\s"<>]([^\x00-\x1f"<>]*[^\s"<>])?)");
    return keys;
  }

  Rule xml_separator() {
    if (xml_->name == "deepseek_xml") return blanks_;
    return xml_->name == "glm_xml" ? rules_.maybe(rules_.literal("\n")) : Rules::empty;
  }

  // Qwen3.5's template shows the model True, False and None. The parser reads them so only where the schema
  // gives a type.
  Rule python_words(const Schemas& schemas, JsonTypes read_as) {
    if (xml_->name != "qwen_xml" || read_as == json_any) return Rules::nothing;
    std::vector<std::string> words;
    for (const Json* listed : listed_values(schemas, null_type | boolean_type)) {
      if (listed->is_null()) words.emplace_back("None");
      if (listed->is_boolean()) words.emplace_back(*listed == true ? "True" : "False");
    }
    return rules_.terminal(just(words));
  }

  // A string is written bare. Where nothing marks it as one, it must not look like JSON of the types in
  // `read_as`.
  Rule after_xml_key(const Schemas& schemas, JsonTypes read_as) {
    const Language misread = xml_->before_text == xml_->before_json ? like_json(read_as) : Language();
    std::vector<Sequence> texts;
    for (const Language& language : all_strings(schemas)) {
      texts.push_back({rules_.terminal(difference(language, misread))});
    }
    const Rule content =
        rules_.choice({{xml_marker(xml_->before_text), rules_.choice(std::move(texts))},
                       {xml_marker(xml_->before_json), value(schemas, all_types & ~string_type)},
                       {xml_marker(xml_->before_json), python_words(schemas, read_as)}});
    const Rule key_end =
        xml_->name == "glm_xml" ? rules_.sequence({xml_marker("</arg_key>"), xml_separator()}) : Rules::empty;
    return rules_.sequence({key_end, content, xml_marker(xml_->close)});
  }

  Rule xml_arguments(const Schemas& schemas) {
    std::vector<Sequence> options;
    for (const Branch& branch : values_.branches(schemas)) {
      if ((branch.types & object_type) == 0) continue;
      if (const Schema* owner = branch.part_with(&Schema::values)) {
        values_.document().cannot_enforce(*owner, "enum", "this model writes its arguments one by one");
      }
      options.push_back({object(branch, Members::xml)});
    }
    return rules_.choice(std::move(options));
  }

  SchemaValues& values_;
  const ParameterTypes& parameter_types_;
  Rules rules_;
  bool is_gemma_;
  const XmlStyle* xml_ = nullptr;
  std::vector<Language> excluded_;
  Rule blanks_ = Rules::empty;
  Rule comma_ = Rules::empty;
  std::map<std::pair<Schemas, Types>, Rule> value_rules_;
  std::vector<RequiredMember> required_members_;
};

}  // namespace

SchemaGrammar schema_grammar(SchemaValues& values, const Layout& layout, TerminalNumbers& terminals,
                             bool may_relax) {
  return SchemaRules(values, layout, terminals).grammar(may_relax);
}

}  // namespace baton::model::grammar

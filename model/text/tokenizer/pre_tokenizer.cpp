#include "model/text/tokenizer/pre_tokenizer.hpp"

#include <algorithm>
#include <utility>

#include "model/text/tokenizer/byte_alphabet.hpp"
#include "model/text/tokenizer/normalizer.hpp"

namespace baton::model {

void Split::apply(Word word, const VisitWord& visit) const {
  regex.split(word.text, [&](std::string_view part) { visit({part, std::exchange(word.is_first, false)}); });
}

void ByteLevel::apply(Word word, const VisitWord& visit) const {
  std::string spaced;
  if (add_prefix_space && !word.text.starts_with(' ')) {
    spaced = " " + std::string(word.text);
    word.text = spaced;
  }
  const auto respell = [&](std::string_view part) {
    visit({to_byte_alphabet(part), std::exchange(word.is_first, false)});
  };
  if (regex) {
    regex->split(word.text, respell);
  } else {
    respell(word.text);
  }
}

void Metaspace::apply(Word word, const VisitWord& visit) const {
  std::string marked = Replace{.from = " ", .to = marker}.apply(word.text);
  const bool prepends = prepend_to == PrependTo::all || (prepend_to == PrependTo::first && word.is_first);
  if (prepends && !marked.starts_with(marker)) marked.insert(0, marker);

  std::string_view rest = marked;
  while (!rest.empty()) {
    const std::size_t length = split ? std::min(rest.find(marker, 1), rest.size()) : rest.size();
    visit({rest.substr(0, length), std::exchange(word.is_first, false)});
    rest.remove_prefix(length);
  }
}

void pre_tokenize(std::span<const PreTokenizerStep> steps, Word word, const VisitWord& visit) {
  if (steps.empty()) {
    visit(word);
    return;
  }
  const auto later_steps = [&](Word part) { pre_tokenize(steps.subspan(1), part, visit); };
  std::visit([&](const auto& step) { step.apply(word, later_steps); }, steps.front());
}

}  // namespace baton::model

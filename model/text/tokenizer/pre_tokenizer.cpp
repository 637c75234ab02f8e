#include "model/text/tokenizer/pre_tokenizer.hpp"

#include <utility>

#include "model/text/tokenizer/byte_alphabet.hpp"
#include "model/text/tokenizer/normalizer.hpp"

namespace baton::model {
namespace {

void visit_alone(std::string_view word, bool is_first, const VisitWords& visit) {
  visit({.list = {&word, 1}, .source = word, .is_first = is_first});
}

}  // namespace

Split::Split(std::string_view pattern) : splitter_(find_splitter(pattern)) {
  if (splitter_ == nullptr) regex_.emplace(pattern);
}

void Split::apply(const Words& words, Pace& pace, const VisitWords& visit) const {
  WordBatch parts(words.source, words.is_first, pace, visit);
  for (const std::string_view word : words.list) {
    if (!regex_) {
      splitter_(word, pace, parts);
      continue;
    }
    regex_->split(word, [&](std::string_view part) {
      pace.spend(part.size());
      parts.add(part);
    });
  }
  parts.flush();
}

void SplitAfter::apply(const Words& words, Pace& pace, const VisitWords& visit) const {
  WordBatch parts(words.source, words.is_first, pace, visit);
  for (std::string_view word : words.list) {
    while (!word.empty()) {
      const std::string_view part = word.substr(0, pace.find(word, delimiter, 0) + delimiter.size());
      parts.add(part);
      word.remove_prefix(part.size());
    }
  }
  parts.flush();
}

void PrefixSpace::apply(const Words& words, Pace& pace, const VisitWords& visit) const {
  bool is_first = words.is_first;
  for (std::string_view word : words.list) {
    std::string storage;
    if (!word.starts_with(' ')) word = Prepend{" "}.apply(word, storage, pace);
    visit_alone(word, std::exchange(is_first, false), visit);
  }
}

void ByteLevel::apply(const Words& words, Pace& pace, const VisitWords& visit) const {
  bool is_first = words.is_first;
  for (const std::string_view word : words.list) {
    std::string spelling;
    spelling.reserve(2 * word.size());
    for (std::size_t start = 0; start < word.size(); start += Pace::block) {
      const std::string_view block = word.substr(start, Pace::block);
      spelling += to_byte_alphabet(block);
      pace.spend(block.size());
    }
    visit_alone(spelling, std::exchange(is_first, false), visit);
  }
}

void Metaspace::apply(const Words& words, Pace& pace, const VisitWords& visit) const {
  const Replace mark_spaces{.from = " ", .to = marker};
  bool is_first = words.is_first;
  for (std::string_view word : words.list) {
    const bool prepends = prepend_to == PrependTo::all || (prepend_to == PrependTo::first && is_first);
    std::string spaced;
    if (prepends && !word.starts_with(' ') && !word.starts_with(marker))
      word = Prepend{" "}.apply(word, spaced, pace);
    std::string marked;
    word = mark_spaces.apply(word, marked, pace);

    WordBatch parts(word, std::exchange(is_first, false), pace, visit);
    while (!word.empty()) {
      const std::size_t length = split ? pace.find(word, marker, 1) : word.size();
      parts.add(word.substr(0, length));
      word.remove_prefix(length);
    }
    parts.flush();
  }
}

void MarkerRuns::apply(const Words& words, Pace& pace, const VisitWords& visit) const {
  WordBatch parts(words.source, words.is_first, pace, visit);
  for (std::string_view word : words.list) {
    while (!word.empty()) {
      std::size_t length = 0;
      do {
        for (; word.substr(length).starts_with(marker); length += marker.size()) pace.spend(1);
        length = pace.find(word, marker, length);
      } while (length < word.size() && joining_bytes[static_cast<std::uint8_t>(word[length - 1])]);
      parts.add(word.substr(0, length));
      word.remove_prefix(length);
    }
  }
  parts.flush();
}

void pre_tokenize(std::span<const PreTokenizerStep> steps, const Words& words, Pace& pace,
                  const VisitWords& visit) {
  if (steps.empty()) {
    visit(words);
    return;
  }
  const auto later_steps = [&](const Words& parts) { pre_tokenize(steps.subspan(1), parts, pace, visit); };
  std::visit([&](const auto& step) { step.apply(words, pace, std::cref(later_steps)); }, steps.front());
}

}  // namespace baton::model

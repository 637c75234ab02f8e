#include "model/text/tokenizer/normalizer.hpp"

#include <algorithm>

#include "model/text/tokenizer/rewriter.hpp"

namespace baton::model {

std::string_view Prepend::apply(std::string_view text, std::string& storage, Pace& pace) const {
  if (text.empty()) return text;
  Rewriter out(text, prefix.size() + text.size(), storage, pace);
  out.append(prefix);
  // In blocks, because the rewriter compares a part with the old text in one go.
  for (std::size_t start = 0; start < text.size(); start += Pace::block) {
    out.append(text.substr(start, Pace::block));
    pace.spend(std::min(Pace::block, text.size() - start));
  }
  return out.text();
}

std::string_view Replace::apply(std::string_view text, std::string& storage, Pace& pace) const {
  Rewriter out(text,
               text.size() + text.size() / from.size() * (std::max(to.size(), from.size()) - from.size()),
               storage, pace);
  std::size_t done = 0;
  for (auto found = pace.find(text, from, 0); found < text.size(); found = pace.find(text, from, done)) {
    out.append(text.substr(done, found - done));
    out.append(to);
    done = found + from.size();
  }
  out.append(text.substr(done));
  return out.text();
}

std::string_view normalize(const Normalizer& normalizer, std::string_view text, std::string& storage,
                           Pace& pace) {
  for (const auto& step : normalizer) {
    std::string rewritten;
    const std::string_view result =
        std::visit([&](const auto& rule) { return rule.apply(text, rewritten, pace); }, step);
    if (rewritten.empty()) {
      text = result;
    } else {
      storage.swap(rewritten);
      text = storage;
    }
  }
  return text;
}

}  // namespace baton::model

// Why a flag or a variable of SGLang is not in baton's config.
#pragma once

#include "actors/cli/import/setting.hpp"

namespace baton::sglang {

// In the order in which they are listed.
enum class Verdict { differs, still_read, needless };

struct Reason {
  Verdict verdict = Verdict::differs;
  std::string text;

  auto operator<=>(const Reason&) const = default;
};

Reason reason_for(const Setting& setting);

}  // namespace baton::sglang

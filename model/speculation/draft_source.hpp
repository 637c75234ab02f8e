// Where a draft comes from.
#pragma once

#include <array>
#include <cstdint>

namespace baton::model {

enum class DraftSource : std::uint8_t { prediction, suffix, history, grammar, draft_model, head };

// As in the metrics.
inline constexpr std::array draft_source_names{"prediction", "suffix",      "history",
                                               "grammar",    "draft_model", "head"};

}  // namespace baton::model

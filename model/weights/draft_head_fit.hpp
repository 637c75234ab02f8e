// Finds out whether a checkpoint holds the draft head that its config.json declares. Fine-tunes and quantized
// copies often strip the head, or leave it in another format, and a model must load all the same.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/spec/spec.hpp"
#include "model/weights/checkpoint.hpp"

namespace baton::model {

// `fitted` is `declared` without its head, and already fitted to the checkpoint. Returns `fitted` with the
// head if the head can be packed, and otherwise unchanged. `warnings` then gets the reason, unless the
// checkpoint has none of the head's tensors.
Spec fit_draft_head(const Spec& fitted, const Spec& declared, const Checkpoint& checkpoint,
                    std::vector<std::string>* warnings);

std::string draft_head_warning(std::string_view reason);

}  // namespace baton::model

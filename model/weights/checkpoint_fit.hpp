// Settles the part of a spec that transformers decides from the checkpoint's tensors and not from
// config.json.
#pragma once

#include <string>
#include <vector>

#include "model/spec/spec.hpp"
#include "model/weights/checkpoint.hpp"

namespace baton::model {

// With `tie_word_embeddings`, a checkpoint may hold the embedding, the LM head, or both. If it holds both and
// their values differ, they are not tied. `warnings` gets a line about that, and about tensors that the model
// does not use. A draft head that the checkpoint lacks, or that is unusable, is dropped. Throws
// std::runtime_error.
Spec fit_to_checkpoint(const Spec& spec, const Checkpoint& checkpoint,
                       std::vector<std::string>* warnings = nullptr);

}  // namespace baton::model

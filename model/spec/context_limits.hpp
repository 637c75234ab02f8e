// The keys of config.json that make a model's context longer or shorter than `max_position_embeddings`.
#pragma once

#include "model/spec/spec.hpp"

namespace baton::model {

// A model that was released without YaRN keeps its old `max_position_embeddings` when a user adds YaRN.
void extend_context_by_yarn(Spec& spec);

void limit_to_dual_chunks(const Section& config, Spec& spec);

// Without `layer_types`, transformers' KV cache drops old keys according to this key of config.json, even if
// the model has no such setting.
void limit_to_dropped_keys(const Section& config, ContextLimit cause, Spec& spec);

}  // namespace baton::model

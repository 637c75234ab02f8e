#include "model/forward/logit_change_table.hpp"

namespace baton::model {

LogitChangeTable::LogitChangeTable(Workspace& workspace, kernels::Activations shape, int vocab_size)
    : vocab_size_(vocab_size),
      processed_(workspace.activations(shape.rows, shape.width)),
      requests_(workspace, shape.rows),
      sets_(workspace, std::size_t{2} * shape.rows * TokenSet::words_for(vocab_size)),
      offsets_(workspace, vocab_size) {}

kernels::Activations LogitChangeTable::process_logits(kernels::Device& device, kernels::Activations logits,
                                                      std::span<const LogitChanges* const> changes) {
  for (int row = 0; row < logits.rows; ++row) {
    if (changes[row] == nullptr) continue;
    if (offsets_.host.size() + changes[row]->offsets.size() > offsets_.capacity) apply(device, logits);
    add(row, *changes[row]);
  }
  if (!requests_.host.empty()) apply(device, logits);
  return processed_.first(logits.rows);
}

void LogitChangeTable::add(int row, const LogitChanges& changes) {
  requests_.host.push_back({.row = row,
                            .repeated = add(changes.repeated),
                            .repetition_penalty = changes.repetition_penalty,
                            .first_offset = static_cast<int>(offsets_.host.size()),
                            .offset_count = static_cast<int>(changes.offsets.size()),
                            .allowed = add(changes.allowed)});
  for (const TokenBias& offset : changes.offsets) offsets_.host.push_back({offset.token, offset.bias});
}

int LogitChangeTable::add(const std::optional<TokenSet>& tokens) {
  if (!tokens) return kernels::no_token_set;
  const auto start = static_cast<int>(sets_.host.size());
  sets_.host.insert(sets_.host.end(), tokens->words().begin(), tokens->words().end());
  return start;
}

void LogitChangeTable::apply(kernels::Device& device, kernels::Activations logits) {
  requests_.upload(device);
  sets_.upload(device);
  offsets_.upload(device);
  device.process_logits({.logits = logits,
                         .vocab_size = vocab_size_,
                         .requests = requests_.on_device,
                         .request_count = static_cast<int>(requests_.host.size()),
                         .sets = sets_.on_device,
                         .offsets = offsets_.on_device,
                         .output = processed_.first(logits.rows)});
  requests_.host.clear();
  sets_.host.clear();
  offsets_.host.clear();
}

}  // namespace baton::model

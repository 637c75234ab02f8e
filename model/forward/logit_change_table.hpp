// Uploads what the logits processors change in a step, applies the changes on the device, and holds the
// processed logits.
#pragma once

#include <span>

#include "model/forward/step/workspace.hpp"
#include "model/sampling/logits_processor.hpp"

namespace baton::model {

class LogitChangeTable {
 public:
  // For at most as many logits as `shape` has.
  LogitChangeTable(Workspace& workspace, kernels::Activations shape, int vocab_size);

  // `changes` has an entry, perhaps null, for each row of the logits. Returns a table of the logits' shape,
  // in which only the rows with changes are written. It is valid until the next call.
  kernels::Activations process_logits(kernels::Device& device, kernels::Activations logits,
                                      std::span<const LogitChanges* const> changes);

 private:
  void add(int row, const LogitChanges& changes);
  int add(const std::optional<TokenSet>& tokens);
  void apply(kernels::Device& device, kernels::Activations logits);

  int vocab_size_;
  kernels::Activations processed_;
  Mirrored<kernels::LogitsRequest> requests_;
  Mirrored<std::uint32_t> sets_;
  // Holds any one row's offsets. If a step has more, its rows are processed in several passes.
  Mirrored<kernels::ScoredToken> offsets_;
};

}  // namespace baton::model

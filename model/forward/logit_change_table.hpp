// Takes the logit changes of a step's draws to the device, and holds the logits that result.
#pragma once

#include <span>

#include "model/forward/workspace.hpp"
#include "model/sampling/logits_processor.hpp"

namespace baton::model {

class LogitChangeTable {
 public:
  // For at most as many logits as `shape` has.
  LogitChangeTable(Workspace& workspace, kernels::Activations shape, int vocab_size);

  // Takes an entry for each row of the logits. Returns a table of their shape, in which the rows with changes
  // are set. It is valid until the next call.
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
  Mirrored<kernels::ScoredToken> offsets_;  // Enough for any one row. Rows take turns if they need more.
};

}  // namespace baton::model

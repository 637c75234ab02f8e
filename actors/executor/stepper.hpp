// Carries out a rank's orders on the model. It keeps each sequence's tokens, which plans only point into.
// All its calls come from one thread, and RunStep blocks it.
#pragma once

#include <map>
#include <vector>

#include "actors/protocol.hpp"
#include "actors/sealing.hpp"
#include "kernels/transport/ucx_collective.hpp"
#include "model/runner.hpp"

namespace baton::actors {

class Stepper {
 public:
  // `collective` is null when the group has one rank.
  Stepper(Outbox& outbox, model::Runner& runner, kernels::UcxCollective* collective);

  void on(const msg::JoinGroup& join);
  void on(const msg::OpenSequence& open);
  void on(const msg::StartDecode& start);
  void on(const msg::RunStep& step);
  void on(const msg::CloseSequence& close);

 private:
  struct Sequence {
    std::vector<model::Token> tokens;
    std::vector<std::int32_t> pages;
    Options options;
    std::uint64_t seed = 0;
  };

  model::Row row_for(const msg::Row& planned);

  Outbox& outbox_;
  model::Runner& runner_;
  kernels::UcxCollective* collective_;
  std::map<msg::Attempt, Sequence> sequences_;
};

}  // namespace baton::actors

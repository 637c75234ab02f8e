// All that the model worker needs of the machine: a model that runs steps, its group's collective, and a
// clock. A rank has the real ones (runner_backend.hpp), and the simulator has fakes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "actors/protocol/time.hpp"
#include "messages/supervision.pb.h"
#include "model/cache/cache_layout.hpp"
#include "model/forward/step/step.hpp"
#include "model/speculation/drafter.hpp"

namespace baton::actors {

using Members = google::protobuf::RepeatedPtrField<msg::Member>;

class ModelBackend {
 public:
  virtual ~ModelBackend() = default;

  // Connects to the ranks of the group. Calls after the first do nothing.
  virtual void connect(const Members& members) = 0;

  virtual int vocab_size() const = 0;
  virtual const model::CacheLayout& layout() const = 0;
  virtual std::unique_ptr<model::TokenFilter> follow_grammar(const std::string& compiled,
                                                             const std::vector<model::Token>& end_tokens) = 0;

  // These five mean what they do in model::Runner.
  virtual bool can_queue_step() const = 0;
  virtual void start(std::span<const model::Row> rows) = 0;
  virtual std::optional<std::vector<model::SampledToken>> try_finish() = 0;
  virtual std::span<const int> overflowed_rows() const = 0;
  virtual void keep(std::span<const int> kept) = 0;

  // The draft model or the checkpoint's head. Null if there is neither.
  virtual model::ModelDrafter* model_drafter() = 0;

  virtual Time now() const = 0;
  // How long this rank has waited for the others in collectives, since the last call.
  virtual Duration take_waiting_time() = 0;
};

}  // namespace baton::actors

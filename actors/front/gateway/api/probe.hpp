// Serves /health_generate, which proves that the cluster can serve by generating two tokens. The second token
// needs a hand-off.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "actors/front/gateway/api/services.hpp"

namespace baton::http {

// Callers that ask while a probe is under way share its result. So this route, which needs no API key, never
// has more than one request in the cluster. Lives on the I/O thread.
class Probe final : public Listener, public std::enable_shared_from_this<Probe> {
 public:
  explicit Probe(Services services) : services_(std::move(services)) {}

  void ask(std::string name, std::function<void(Page)> reply);

  void on_tokens(std::vector<model::SampledToken>) override {}
  void on_ending(Ending ending) override;

 private:
  Services services_;
  std::vector<std::function<void(Page)>> waiting_;
};

}  // namespace baton::http

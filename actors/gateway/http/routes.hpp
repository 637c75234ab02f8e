// Which path does what.
#pragma once

#include <ctime>
#include <memory>
#include <random>
#include <string>

#include "actors/gateway/http/completion.hpp"

namespace baton::http {

// Called on the I/O thread.
class Routes {
 public:
  explicit Routes(Completion::Services services);

  std::shared_ptr<Exchange> handle(Request request, Channel& channel);

 private:
  std::shared_ptr<Exchange> complete(Api api, Request request, Channel& channel);
  void send_health(Channel& channel) const;
  void flush_cache(Channel& channel) const;
  void send_model(std::string_view name, Channel& channel) const;
  std::string model_card() const;

  Completion::Services services_;
  std::time_t started_ = std::time(nullptr);
  std::mt19937_64 random_;
  // Two lanes, so that a short prompt never waits for a long one to be tokenized.
  WorkerPool small_bodies_;
  WorkerPool large_bodies_;
};

}  // namespace baton::http

// Which path does what.
#pragma once

#include <ctime>
#include <memory>
#include <random>
#include <string>

#include "actors/gateway/http/completion.hpp"

namespace baton::http {

// Without the query, and percent-decoded.
std::string path_of(std::string_view target);

// Responds with a 405 if the method is not this one. HEAD passes for GET.
bool require_method(std::string_view method, const Request& request, Channel& channel);

// Called on the I/O thread.
class Routes {
 public:
  Routes(Completion::Services services, PageSource metrics);

  std::shared_ptr<Exchange> handle(Request request, Channel& channel);

 private:
  std::shared_ptr<Exchange> complete(Api api, Request request, Channel& channel);
  void send_health(Channel& channel) const;
  void flush_cache(Channel& channel) const;
  void send_model(std::string_view name, Channel& channel) const;
  std::string model_card() const;

  Completion::Services services_;
  PageSource metrics_;
  std::time_t started_ = std::time(nullptr);
  std::mt19937_64 random_;
  // Two lanes, so that a short prompt never waits for a long one to be tokenized.
  WorkerPool small_bodies_;
  WorkerPool large_bodies_;
};

}  // namespace baton::http

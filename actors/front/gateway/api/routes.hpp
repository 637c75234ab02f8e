// The HTTP routes: which handler serves each path, and which API key the path needs.
#pragma once

#include <ctime>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "actors/front/gateway/api/completion.hpp"
#include "actors/front/gateway/api/probe.hpp"

namespace baton::http {

// Called on the I/O thread.
class Routes {
 public:
  Routes(Services services, Reports reports);

  // Throws ApiError for a request that lacks its key, before its body is read.
  void screen(const RequestHead& head) const;
  std::shared_ptr<Exchange> handle(Request request, Channel& channel);

 private:
  using Pending = std::shared_ptr<Exchange>;
  struct Route;

  static const Route* find_route(std::string_view path);

  template <Api api>
  Pending complete(Request& request, Channel& channel);
  template <std::string (*convert)(std::string_view, const LoadedModel&)>
  Pending convert_text(Request& request, Channel& channel);
  template <PageSource Reports::*source>
  Pending report(Request& request, Channel& channel);
  Pending loads(Request& request, Channel& channel);
  Pending abort(Request& request, Channel& channel);
  template <Flushed tiers>
  Pending flush(Request& request, Channel& channel);
  Pending ping(Request& request, Channel& channel);
  Pending health(Request& request, Channel& channel);
  Pending health_generate(Request& request, Channel& channel);
  Pending list_models(Request& request, Channel& channel);
  Pending one_model(Request& request, Channel& channel);
  Pending model_info(Request& request, Channel& channel);

  std::string new_name(std::string_view prefix);
  std::string model_card() const;
  WorkerPool& readers_for(const Request& request);
  void remember(const std::shared_ptr<Completion>& completion);

  Services services_;
  Reports reports_;
  std::time_t started_ = std::time(nullptr);
  std::mt19937_64 random_;
  std::shared_ptr<Probe> probe_;
  std::vector<std::weak_ptr<Completion>> completions_;  // For /abort_request.
  // Three pools, so that a short prompt never waits for a long prompt to be tokenized, nor for a grammar. The
  // two pools that read bodies hand work to the compilers, so they are declared last and stop first.
  WorkerPool compilers_;
  WorkerPool small_bodies_;
  WorkerPool large_bodies_;
};

}  // namespace baton::http

// The HTTP routes: which handler serves each path, and which API key the path needs.
#pragma once

#include <ctime>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "actors/front/gateway/api/completion.hpp"
#include "actors/front/gateway/api/conversion.hpp"
#include "actors/front/gateway/api/load_reporter.hpp"
#include "actors/front/gateway/api/probe.hpp"
#include "actors/front/gateway/api/screening.hpp"

namespace baton::http {

// Called on the I/O thread.
class Routes {
 public:
  // `exporter` is null if no spans are exported.
  Routes(Services services, Reports reports, std::shared_ptr<otel::Exporter> exporter);

  // They refer to this object.
  Handlers handlers();

 private:
  using Pending = std::shared_ptr<Exchange>;
  struct Route;

  static const Route* find_route(std::string_view path);

  // Throws ApiError, before the body is read, for a request that lacks its key or that the gateway has no
  // time or memory for.
  Screened screen(const RequestHead& head);
  Pending handle(Request request, Channel& channel);
  void note_refusal(const RequestHead& head, const ApiError& error, Stage stage);
  otel::RequestSpans begin_spans(const RequestHead& head, const Tenant& tenant) const;

  template <Api api>
  Pending complete(Request& request, Channel& channel);
  template <Convert convert>
  Pending convert_text(Request& request, Channel& channel);
  Pending stored_response(Request& request, Channel& channel);
  template <PageSource Reports::*source>
  Pending report(Request& request, Channel& channel);
  Pending metrics(Request& request, Channel& channel);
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

  void abort_here(const AbortTarget& target);
  std::string new_name(std::string_view prefix);
  std::string new_name(Api api);
  std::string model_card(const RequestHead& head) const;
  void remember(const std::shared_ptr<Completion>& completion);

  Services services_;
  Reports reports_;
  std::shared_ptr<otel::Exporter> exporter_;
  std::time_t started_ = std::time(nullptr);
  std::mt19937_64 random_;
  std::shared_ptr<Probe> probe_;
  std::vector<std::weak_ptr<Completion>> completions_;  // For /abort_request.
  Screening screening_{services_};
  LoadReporter load_{services_};
};

}  // namespace baton::http

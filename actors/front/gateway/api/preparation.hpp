// Prepares a completion request on the gateway's workers: parses it, tokenizes and hashes its prompts, and
// compiles its grammars.
#pragma once

#include "actors/front/gateway/api/question.hpp"
#include "actors/front/gateway/api/recall.hpp"
#include "actors/front/gateway/api/request.hpp"
#include "actors/front/gateway/api/resumption.hpp"
#include "actors/front/gateway/api/worker_job.hpp"

namespace baton::http {

class Preparation final : public WorkerJob {
 public:
  // `name` is the id of the request, unless it resumes a stream.
  Preparation(Services services, Api api, std::string name, std::string last_event_id, Request request)
      : WorkerJob(std::move(services), std::move(request)),
        api_(api),
        name_(std::move(name)),
        last_event_id_(std::move(last_event_id)) {}

  // As start(). If the request refers to stored responses, they are looked up on the way.
  void prepare(Done done, bool is_known);

  // Once the job is done. The job's lease covers the request for as long as the job lives.
  const CompletionRequest& request() const { return request_; }
  // Null unless the stream is resumable.
  const Resumption* resumption() const { return resumption_ ? &*resumption_ : nullptr; }

 private:
  std::optional<Next> work_in(Lane lane) override;
  // False if the request must first have the stored responses that it refers to.
  bool read(Lane lane);
  void read_body(const std::string& body, Json document, Lane lane);
  Recalled read_recalled();
  std::optional<Next> lane_for_grammars() const;
  // False if a grammar needs more time than the lane allows.
  bool compile(Lane lane);
  void hold_request();

  Api api_;
  std::string name_;
  std::string last_event_id_;
  std::optional<Resumption> resumption_;
  std::optional<Recall> recall_;  // Empty unless the request refers to stored responses.
  std::size_t body_bytes_ = 0;
  CompletionRequest request_;
};

}  // namespace baton::http

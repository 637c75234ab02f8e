// A Record is all that the spans of one HTTP request say. It has no place for a user's content.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/otel/trace_context.hpp"

namespace baton::otel {

using http::Microseconds;

// A request may ask for thousands of answers. Only this many of them are described one by one.
inline constexpr std::size_t most_answers = 16;

struct Usage {
  int answers = 0;
  bool is_streamed = false;
  std::int64_t input_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t output_tokens = 0;
  std::vector<std::string_view> finish_reasons;  // Of the first `most_answers`.
};

// Times count from `began_at`. Each view is of a constant.
struct Record {
  // A stage in the gateway's edge.
  struct Stage {
    std::string_view name;
    Microseconds from{};
    Microseconds to = Microseconds::max();  // Until the request ends.
  };
  // One submission to the cluster.
  struct Answer {
    std::size_t index = 0;
    Microseconds submitted{};
    http::Timeline timeline;
  };

  std::optional<Parent> parent;
  std::string trace_state;
  std::string_view method;
  std::string_view route;
  std::string_view operation;
  std::string id;
  std::string client_id;
  std::string tenant;
  std::chrono::system_clock::time_point began_at;
  Microseconds duration{};
  std::vector<Stage> stages;
  std::vector<Answer> answers;

  int status = 0;  // 0 if the client left before it was sent one.
  bool is_failure = false;
  std::string error_code;
  std::string cause;
  std::string reason;
  std::optional<Usage> usage;  // Unset if the request was never submitted.

  // Then each answer's stages are within a span of that answer, since the answers overlap.
  bool has_several_answers() const { return usage && usage->answers > 1; }

  std::int64_t spans() const {
    std::size_t count = 1 + stages.size() + (has_several_answers() ? answers.size() : 0);
    for (const Answer& answer : answers) count += answer.timeline.stages.size();
    return static_cast<std::int64_t>(count);
  }

  // The memory that it holds.
  std::size_t bytes() const {
    std::size_t total = sizeof(*this) + trace_state.size() + id.size() + client_id.size() + tenant.size() +
                        reason.size() + stages.capacity() * sizeof(Stage) +
                        answers.capacity() * sizeof(Answer);
    if (usage) total += usage->finish_reasons.capacity() * sizeof(std::string_view);
    for (const Answer& answer : answers) {
      total +=
          answer.timeline.reason.size() + answer.timeline.stages.capacity() * sizeof(http::Timeline::Stage);
      for (const http::Timeline::Stage& stage : answer.timeline.stages) {
        for (const std::string& group : stage.groups) total += sizeof(group) + group.size();
      }
    }
    return total;
  }
};

}  // namespace baton::otel

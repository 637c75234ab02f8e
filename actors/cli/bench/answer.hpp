// Follows the streamed response to one try (one HTTP request), and judges how it ended.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "actors/cli/bench/result.hpp"
#include "actors/cli/client/event_parser.hpp"
#include "actors/cli/client/http_pool.hpp"

namespace baton::bench {

class Answer {
 public:
  // Both arguments must outlive the Answer, which fills in `record` and adds to `token_gaps`.
  Answer(Try& record, std::vector<double>& token_gaps) : record_(record), token_gaps_(token_gaps) {}

  // False once the rest of the response cannot matter.
  bool receive(int status, std::string_view bytes, double now);

  void end(const HttpEnding& ending, double now);

  // For a try that the client ends.
  void close(Outcome outcome, double now);

  const std::string& text() const { return text_; }

 private:
  void on_event(const std::string& data, double now);
  Outcome judge(const HttpEnding& ending);

  Try& record_;
  std::vector<double>& token_gaps_;
  chat::EventParser parser_;
  std::string text_;
  std::string error_body_;
  std::optional<Usage> usage_;
  int token_events_ = 0;
  double last_token_ = 0;
  bool done_ = false;  // Whether the stream's [DONE] event came.
};

}  // namespace baton::bench

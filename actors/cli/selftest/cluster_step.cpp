// A prefill and a decode group of a small DeepSeek-V4 must give one stream the same bits alone, in a batch,
// from the cache and across a killed rank.
#include <fmt/core.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <regex>
#include <thread>

#include "actors/cli/client/event_parser.hpp"
#include "actors/cli/client/http_pool.hpp"
#include "actors/cli/selftest/child.hpp"
#include "actors/cli/selftest/steps.hpp"

namespace baton::selftest {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

class TestCluster {
 public:
  explicit TestCluster(const Step& step)
      : log_(step.options.output / "cluster-up.log"),
        config_(write_config(step)),
        server_(baton_command({"up", config_}), log_) {
    const std::regex banner(R"(serving .* at (http://[\d.]+:\d+))");
    for (std::smatch found; url_.empty(); std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
      if (server_.has_ended())
        throw std::runtime_error(fmt::format("the cluster did not start; see {}", log_.string()));
      if (const std::string text = log(); std::regex_search(text, found, banner)) url_ = found[1];
    }
  }

  std::string log() const {
    std::ifstream file(log_);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  int pid_of(const std::string& actor) const {
    Child console(baton_command({"console", config_, "--json", "-c", "actors"}));
    std::string text;
    while (const auto line = console.read_line()) text += *line;
    for (const json& row : json::parse(text)) {
      if (row.at("path") == actor) return row.at("pid");
    }
    throw std::runtime_error("the console knows no " + actor);
  }

  // The tokens and logprobs of the first request. `under_way` is called once, when some of them have come.
  json answer(const std::vector<json>& requests, const std::function<void()>& under_way = {}) const {
    bench::HttpPool pool("");
    std::string stream;
    std::string error;
    std::size_t ended = 0;
    for (std::size_t index = 0; index < requests.size(); ++index) {
      pool.start(index, {.url = url_ + "/v1/completions",
                         .body = requests[index].dump(),
                         .timeout_seconds = 600,
                         .on_bytes =
                             [&, index](int, std::string_view bytes) {
                               return stream.append(index == 0 ? bytes : ""), true;
                             },
                         .on_end =
                             [&](const bench::HttpEnding& ending) {
                               ended += 1;
                               if (ending.status != 200 || !ending.error.empty())
                                 error = fmt::format("status {} {}", ending.status, ending.error);
                             }});
    }
    for (bool has_called = !under_way; ended < requests.size(); pool.wait(1)) {
      if (stream.size() > 2000 && !std::exchange(has_called, true)) under_way();
    }
    if (!error.empty()) throw std::runtime_error("a request failed with " + error);
    return tokens_in(stream);
  }

 private:
  static fs::path write_config(const Step& step) {
    const fs::path shape = find_data("shapes/deepseek-v4-narrow", "config/shapes/deepseek-v4-narrow");
    fs::path config = step.options.output / "cluster.toml";
    std::ofstream file(config);
    file << fmt::format(
        "[model]\npath = {}\nname = \"selftest\"\nload_format = \"dummy\"\ncontext_length = 4096\n",
        json(shape.string()).dump());
    file << "[server]\nhost = \"127.0.0.1\"\nport = 0\n[cluster]\nstate_dir = \"cluster-state\"\n";
    for (const char* role : {"prefill", "decode"}) {
      file << fmt::format(
          "[[group]]\nrole = \"{}\"\ndevice = \"{}\"\nkv_tokens = 131072\nmax_running_requests = "
          "32\nchunk_tokens = 200\n",
          role, step.options.device);
    }
    return config;
  }

  static json tokens_in(const std::string& stream) {
    json tokens = json::array();
    for (const std::string& data : chat::EventParser().push(stream)) {
      if (data == "[DONE]") break;
      const json event = json::parse(data);
      if (event.contains("error")) throw std::runtime_error("a stream broke off: " + event["error"].dump());
      const json& choice = event.at("choices").at(0);
      const json ids = choice.value("token_ids", json::array());
      for (std::size_t index = 0; index < ids.size(); ++index)
        tokens.push_back({ids[index], choice.at("logprobs").at("token_logprobs").at(index)});
    }
    return tokens;
  }

  fs::path log_;
  fs::path config_;
  Child server_;
  std::string url_;
};

json request_for(int seed, int prompt_tokens, int tokens) {
  std::mt19937 random(seed);
  std::vector<int> prompt(prompt_tokens);
  std::ranges::generate(prompt, [&] { return 2 + random() % 500; });
  return {{"model", "selftest"}, {"prompt", prompt}, {"max_tokens", tokens}, {"seed", seed},
          {"ignore_eos", true},  {"stream", true},   {"logprobs", 0},        {"return_token_ids", true}};
}

}  // namespace

void check_cluster(const Step& step) {
  constexpr int tokens = 2000;  // So that even a GPU is still at work when the rank is killed.
  const TestCluster cluster(step);
  const json own = request_for(0, 700, tokens);
  std::vector batch{own};
  for (int other = 1; other < 12; ++other) batch.push_back(request_for(other, 40 * other, 30 * other));
  const json expected = cluster.answer(batch);
  if (expected.size() != tokens)
    throw std::runtime_error(fmt::format("the stream had {} tokens, not {}", expected.size(), tokens));
  const auto compare = [&](const char* title, const json& answer) {
    if (answer != expected)
      throw std::runtime_error(
          fmt::format("{}: it has other bits than in a batch of {}", title, batch.size()));
    step.report(title,
                fmt::format("the same {} tokens and logprobs as in a batch of {}", tokens, batch.size()));
  };
  compare("A stream alone, with its prompt cached", cluster.answer({own}));
  const int victim = cluster.pid_of("decode-0/rank-0");
  compare("The same, with its decode rank killed", cluster.answer({own}, [&] { kill(victim, SIGKILL); }));
  if (cluster.log().find("decode-0 is back") == std::string::npos)
    throw std::runtime_error("the stream did not have to resume");
  if (cluster.log().find("same bits does not hold") != std::string::npos)
    throw std::runtime_error("a warm-up found other bits");
}

}  // namespace baton::selftest

// Writes [speculation]. If no server speculated, the table is left out: baton's default changes no answer.
#include "actors/cli/import/tables.hpp"

namespace baton::sglang {
namespace {

constexpr std::int64_t most_draft_tokens = 63;

// Null if the server drafted with the checkpoint that it served.
Setting* take_separate_draft_model(Process& server) {
  Setting* path = server.take("--speculative-draft-model-path");
  return path != nullptr && path->values != server.find("--model-path")->values ? path : nullptr;
}

// Empty if baton has no counterpart. NEXTN's separate model is only a copy of the checkpoint's head.
std::string method_for(const std::string& algorithm, bool has_separate_model) {
  if (algorithm == "standalone") return "draft";
  if (algorithm == "ngram") return "suffix";
  const bool has_own_head = is_one_of(algorithm, {"eagle", "dspark"}) && !has_separate_model;
  return algorithm == "nextn" || has_own_head ? "mtp" : "";
}

void set_draft_model(Table& table, Process& server, const Setting& algorithm) {
  Setting* model = server.find("--speculative-draft-model-path");
  if (model == nullptr) algorithm.fail("is STANDALONE, which needs --speculative-draft-model-path");
  const std::string path = model_path(server, model->text());
  table.set("draft_model", path, *model, path.starts_with('.') ? "Relative to this file." : "");
  if (Setting* revision = server.take("--speculative-draft-model-revision"))
    table.set("draft_revision", revision->text(), *revision);
}

// baton verifies a chain of drafts, so the depth of SGLang's tree is what counts.
void set_max_draft_tokens(Table& table, Process& server, const std::string& algorithm) {
  Setting* verified = server.take("--speculative-num-draft-tokens");  // The drafts, and one more token.
  Setting* steps = server.take("--speculative-num-steps");
  Setting* depth = is_one_of(algorithm, {"ngram", "dspark"}) ? nullptr : steps;
  if (algorithm == "dspark") depth = server.take("--speculative-dspark-block-size");
  if (Setting* origin = depth != nullptr ? depth : verified) {
    const std::int64_t drafts = origin->whole() - (origin == verified ? 1 : 0);
    table.set("max_draft_tokens", origin->clamp(drafts, 1, most_draft_tokens), *origin,
              "It limits the drafts of every source.");
  }
  if (Setting* branches = server.take("--speculative-eagle-topk");
      branches != nullptr && branches->whole() > 1)
    branches->remark = "baton verifies one chain of drafts, and not a tree.";
}

void add_speculation_of(Table& table, Process& server, Setting& algorithm) {
  const std::string name = lower_case(algorithm.text());
  Setting* separate_model = take_separate_draft_model(server);
  const std::string method = method_for(name, separate_model != nullptr);
  if (method.empty()) {
    algorithm.remark =
        "baton has no such drafter. It drafts from a request's own text, and with the checkpoint's own head "
        "if it has one. A small model with the same tokenizer can be speculation.draft_model.";
  } else {
    table.set("method", method, algorithm);
  }
  if (!algorithm.remark.empty()) {
    if (separate_model != nullptr) separate_model->remark = algorithm.remark;
    return;
  }
  if (method == "draft") {
    set_draft_model(table, server, algorithm);
  } else if (separate_model != nullptr) {
    separate_model->remark = R"(speculation.method = ")" + method + R"(" loads no second checkpoint.)";
  }
  set_max_draft_tokens(table, server, name);
}

}  // namespace

Table speculation_table(std::vector<Process>& processes) {
  Table table("speculation");
  for (Process& process : processes) {
    Setting* algorithm = process.role == Role::router ? nullptr : process.take("--speculative-algorithm");
    if (algorithm != nullptr) add_speculation_of(table, process, *algorithm);
  }
  return table;
}

}  // namespace baton::sglang

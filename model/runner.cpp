#include "model/runner.hpp"

#include <algorithm>

#include "model/decoder.hpp"

namespace baton::model {
namespace {

struct StepMemory {
  StepMemory(kernels::Device* device, const Spec& spec, Shard shard, RunnerLimits limits)
      : workspace(device),
        plan(workspace, spec, limits),
        buffers(workspace, spec, shard, limits),
        results(workspace, limits.max_rows) {}

  Workspace workspace;
  StepPlan plan;
  DecoderBuffers buffers;
  Mirrored<kernels::DrawResult> results;
};

SampledToken to_sampled(const kernels::DrawRequest& request, const kernels::DrawResult& result) {
  SampledToken sampled{.token = result.chosen.token, .logprob = result.chosen.score};
  for (const kernels::ScoredToken top : std::span(result.top).first(request.top_tokens)) {
    sampled.top.push_back({top.token, top.score});
  }
  return sampled;
}

}  // namespace

struct Runner::Parts {
  Parts(kernels::Device& on, kernels::Collective* collective, const Weights& weights, KvCache& cache,
        Shard shard, RunnerLimits limits)
      : device(on),
        vocab_size(weights.spec().vocab_size),
        pool_pages(cache.pages()),
        memory(&on, weights.spec(), shard, limits),
        decoder(on, collective, weights, cache, shard, memory.buffers) {}

  // Every rank draws from the same logits, so none has to be told the tokens.
  void draw(std::span<float> logits_out) {
    const StepPlan& plan = memory.plan;
    for (int first = 0; first < plan.draw_count(); first += max_logit_rows) {
      const kernels::Activations logits =
          decoder.logits(first, std::min(max_logit_rows, plan.draw_count() - first));
      for (int row = 0; row < logits.rows && !logits_out.empty(); ++row) {
        device.download(logits.row(row), std::as_writable_bytes(logits_out.first(vocab_size)));
        logits_out = logits_out.subspan(vocab_size);
      }
      device.draw({logits, vocab_size, plan.draws.on_device + first, memory.results.on_device + first});
    }
    memory.results.host.resize(plan.draw_count());
    device.download(memory.results.on_device, std::as_writable_bytes(std::span(memory.results.host)));
  }

  kernels::Device& device;
  int vocab_size;
  int pool_pages;
  StepMemory memory;
  Decoder decoder;
};

std::size_t runner_bytes(const Spec& spec, Shard shard, RunnerLimits limits) {
  return StepMemory(nullptr, spec, shard, limits).workspace.bytes();
}

Runner::Runner(kernels::Device& device, kernels::Collective* collective, const Weights& weights,
               KvCache& cache, Shard shard, RunnerLimits limits)
    : parts_(std::make_unique<Parts>(device, collective, weights, cache, shard, limits)) {}

Runner::~Runner() = default;

std::vector<SampledToken> Runner::run(std::span<const Row> rows, std::vector<float>* logits) {
  StepPlan& plan = parts_->memory.plan;
  plan.assign(rows, parts_->pool_pages);
  if (logits != nullptr) logits->resize(plan.draws.host.size() * parts_->vocab_size);
  if (rows.empty()) return {};

  plan.upload(parts_->device);
  parts_->decoder.forward(plan);
  parts_->draw(logits != nullptr ? std::span(*logits) : std::span<float>());
  parts_->device.synchronize();

  std::vector<SampledToken> sampled(plan.draw_count());
  std::transform(plan.draws.host.begin(), plan.draws.host.end(), parts_->memory.results.host.begin(),
                 sampled.begin(), to_sampled);
  return sampled;
}

std::uint64_t Runner::progress() const {
  return parts_->decoder.layers_run();
}

}  // namespace baton::model

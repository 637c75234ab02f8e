#include "model/forward/runner.hpp"

#include <algorithm>
#include <atomic>
#include <cassert>
#include <deque>

#include "model/forward/decoder.hpp"
#include "model/forward/head_guesser.hpp"
#include "model/forward/logit_change_table.hpp"

namespace baton::model {
namespace {

// The batch sizes that get a CUDA graph. They are few enough to capture at start: 15 sizes up to 256.
std::vector<int> graph_sizes_up_to(int most) {
  std::vector<int> sizes;
  for (int rows = 1; rows < most; rows += rows < 8     ? rows
                                          : rows < 32  ? 8
                                          : rows < 64  ? 16
                                          : rows < 256 ? 32
                                                       : 64) {
    sizes.push_back(rows);
  }
  if (most > 0) sizes.push_back(most);
  return sizes;
}

// A runner has a graph of each kind for each size. A draft model's runner shares the device, and so the keys.
enum class GraphKind : std::uint8_t { forward, sample, keep };

class GraphKeys {
 public:
  int of(GraphKind kind, int tokens) const { return (runner_ * 16 + static_cast<int>(kind)) * 2048 + tokens; }

 private:
  static inline std::atomic<std::uint16_t> runners = 0;
  int runner_ = runners++;
};

// All the memory that steps use. Without a device, it only counts the bytes.
struct StepMemory {
  StepMemory(const Hardware& hardware, const Spec& spec, const Weights* weights, const CacheLayout& layout,
             Shard shard, RunnerLimits limits)
      : workspace(hardware.device),
        loader(spec, hardware.device, weights != nullptr ? weights->image() : nullptr,
               hardware.device != nullptr ? operand_dtype_for(*hardware.device, spec, layout)
                                          : kernels::Dtype::f32),
        overflow_marks(workspace, limits.max_step_tokens),
        rank{hardware, spec, shard, limits, workspace, loader, overflow_marks.on_device},
        plan(workspace, spec, layout, limits,
             hardware.device != nullptr ? hardware.device->query_block_tokens() : 0),
        decoder(rank),
        logits_options(workspace, decoder.vocabulary().logit_table(), spec.vocab_size),
        results(workspace.array<kernels::SampleResult>(limits.max_rows)),
        scores(workspace.array<kernels::SampleResult>(limits.max_step_tokens)),
        guesser(rank, decoder, plan, logits_options, results) {}

  Workspace workspace;
  WeightLoader loader;
  Mirrored<float> overflow_marks;  // Its copy in host memory holds the zeros that a step starts with.
  Rank rank;
  StepPlan plan;
  Decoder decoder;
  LogitChangeTable logits_options;
  kernels::SampleResult* results;
  kernels::SampleResult* scores;
  HeadGuesser guesser;
};

struct StartedStep {
  int samples = 0;
  std::vector<kernels::SampleRequest> requests;  // The tokens to sample, and then the tokens to score.
  std::vector<kernels::SampleResult> results;
  std::vector<int> row_tokens;
  std::vector<float> overflow_marks;
  std::uint64_t fence = 0;
};

SampledToken to_sampled(const kernels::SampleRequest& request, const kernels::SampleResult& result) {
  SampledToken sampled{.token = result.chosen.token, .logprob = result.chosen.score};
  for (const kernels::ScoredToken top : std::span(result.top).first(request.top_tokens)) {
    sampled.top.push_back({top.token, top.score});
  }
  return sampled;
}

std::vector<int> overflowed_rows_of(const StartedStep& step) {
  std::vector<int> rows;
  std::span marks(step.overflow_marks);
  for (int row = 0; row < std::ssize(step.row_tokens); ++row) {
    if (std::ranges::max(marks.first(step.row_tokens[row])) > 0) rows.push_back(row);
    marks = marks.subspan(step.row_tokens[row]);
  }
  return rows;
}

}  // namespace

struct Runner::Parts {
  Parts(kernels::Device& on, kernels::Collective* group, const Weights& weights, KvCache& pool, Shard shard,
        RunnerLimits limits)
      : device(on),
        collective(group),
        only_queues(group == nullptr || group->is_queued()),
        graph_sizes(
            graph_sizes_up_to(only_queues && on.has_graphs()
                                  ? std::min({limits.max_graph_rows, limits.max_rows, limits.max_step_tokens})
                                  : 0)),
        vocab_size(weights.spec().vocab_size),
        cache(pool),
        memory({&on, group, &pool}, weights.spec(), &weights, pool.layout(), shard, limits) {}

  // In a step of decode alone, a token is sampled after every token. Its calls then depend only on the
  // number of tokens, so it can be padded to the next graph size. Returns whether it was.
  bool pad_for_graph() {
    StepPlan& plan = memory.plan;
    const int tokens = plan.token_count();
    const auto size = std::ranges::lower_bound(graph_sizes, tokens);
    if (tokens == 0 || tokens != plan.sample_count() || plan.score_count() > 0 || size == graph_sizes.end())
      return false;
    if (plan.has_drafts() && *size > memory.rank.limits.max_verified_tokens) return false;
    plan.pad_for_graph(*size, cache.spare_page());
    return true;
  }

  // Logits processors upload their changes during the step, which a graph cannot do. So sampling has a graph
  // of its own, and a step with logits processors samples without that graph.
  void replay() {
    const int tokens = memory.plan.token_count();
    device.replay(graph_keys.of(GraphKind::forward, tokens), [this] { forward(); });
    if (memory.plan.is_processed()) return finish({});
    device.replay(graph_keys.of(GraphKind::sample, tokens), [this] { finish({}); });
  }

  void keep(std::span<const int> kept) {
    StepPlan& plan = memory.plan;
    plan.keep(kept);
    plan.places.upload(device);
    const auto work = [&] { memory.decoder.keep(plan); };
    is_graph ? device.replay(graph_keys.of(GraphKind::keep, plan.token_count()), work) : work();
    device.synchronize();  // Once the step is reported, its pages may go to a copy that bypasses the queue.
  }

  void compute(std::span<float> logits_out) {
    forward();
    score();
    finish(logits_out);
  }

  // An MTP head's KV depends on the sampled tokens.
  void finish(std::span<float> logits_out) {
    sample(logits_out);
    if (DraftHead* head = memory.decoder.draft_head()) head->store(memory.plan, memory.results);
  }

  void forward() { memory.decoder.forward(memory.plan, memory.results); }

  // The logits of as many states, from `first` on, as fit in the table.
  kernels::Activations next_logits(kernels::Activations states, int first) const {
    const int rows = std::min(memory.decoder.vocabulary().logit_table().rows, states.rows - first);
    return memory.decoder.vocabulary().logits(states.range(first, rows));
  }

  void score() {
    int scored = 0;
    for (const Range tokens : memory.plan.scored_states) {
      const kernels::Activations states = memory.decoder.scoring_states(tokens);
      for (int first = 0; first < states.rows;) {
        const kernels::Activations logits = next_logits(states, first);
        device.mark_overflows({.tables = {logits},
                               .marks = memory.overflow_marks.on_device + tokens.first + first,
                               .columns = vocab_size});
        device.sample({logits, vocab_size, memory.plan.scores.on_device + scored, memory.scores + scored});
        device.fence();  // For the watchdog.
        first += logits.rows;
        scored += logits.rows;
      }
    }
  }

  // Every rank samples from the same logits, so no rank has to be told the tokens.
  void sample(std::span<float> logits_out) {
    const StepPlan& plan = memory.plan;
    if (plan.sample_count() == 0) return;
    const kernels::Activations states = memory.decoder.sampling_states(plan);
    for (int first = 0; first < states.rows;) {
      const kernels::Activations logits = next_logits(states, first);
      for (int row = 0; row < logits.rows && !logits_out.empty(); ++row) {
        device.download(logits.row(row), std::as_writable_bytes(logits_out.first(vocab_size)));
        logits_out = logits_out.subspan(vocab_size);
      }
      device.mark_overflows(
          {{logits}, memory.overflow_marks.on_device, plan.last_tokens.on_device + first, vocab_size});
      const kernels::Activations processed =
          memory.logits_options.process_logits(device, logits, std::span(plan.changes).subspan(first));
      device.sample({logits, vocab_size, plan.samples.on_device + first, memory.results + first, processed});
      first += logits.rows;
    }
  }

  kernels::Device& device;
  kernels::Collective* collective;
  // Whether a step only queues work. Otherwise it blocks halfway, to wait for the other ranks.
  bool only_queues;
  std::vector<int> graph_sizes;
  int vocab_size;
  KvCache& cache;
  StepMemory memory;
  std::deque<StartedStep> started;
  std::vector<int> overflowed_rows;
  GraphKeys graph_keys;
  // These two are of the step that started last.
  bool is_graph = false;
  bool awaits_keep = false;
};

kernels::Dtype operand_dtype_for(const kernels::Device& device, const Spec& spec, const CacheLayout& layout) {
  using kernels::Dtype;
  if (layout.streams.front().dtype == Dtype::f32) {
    assert(device.rounds_inputs_to(Dtype::int8) == Dtype::f32);  // A CPU device was made with Precision::f32.
    return Dtype::f32;
  }
  // The tensor-core kernels widen quantized weights to bf16, and do MLA only in bf16.
  const bool is_quantized = spec.formats.has_any();
  const bool is_f16_mla = spec.has_mla() && spec.weight_dtype == Dtype::f16;
  return device.operand_dtype(is_quantized || is_f16_mla ? Dtype::bf16 : spec.weight_dtype);
}

RunnerBytes runner_bytes(const Spec& spec, Shard shard, RunnerLimits limits) {
  const StepMemory memory({}, spec, nullptr, cache_layout(spec, KvDtype::f32), shard, limits);
  return {memory.loader.placed_bytes(), memory.workspace.bytes()};
}

Runner::Runner(kernels::Device& device, kernels::Collective* collective, const Weights& weights,
               KvCache& cache, Shard shard, RunnerLimits limits)
    : parts_(std::make_unique<Parts>(device, collective, weights, cache, shard, limits)) {}

Runner::~Runner() {
  parts_->device.forget_replays();
}

void Runner::start(std::span<const Row> rows, std::vector<float>* logits) {
  assert(can_queue_step());
  kernels::Device& device = parts_->device;
  StepPlan& plan = parts_->memory.plan;
  const int pending_samples = parts_->started.empty() ? 0 : parts_->started.back().samples;
  plan.assign(rows, parts_->cache.pages(), pending_samples);
  if (logits != nullptr) logits->resize(plan.samples.host.size() * parts_->vocab_size);
  StartedStep step{plan.sample_count(), plan.samples.host};
  parts_->memory.guesser.reset(step.samples);
  step.overflow_marks.resize(plan.token_count());
  parts_->is_graph = logits == nullptr && parts_->pad_for_graph();
  parts_->awaits_keep = plan.has_drafts();
  plan.upload(device);
  Mirrored<float>& marks = parts_->memory.overflow_marks;
  marks.host.resize(plan.token_count());
  marks.upload(device);
  for (const Row& row : rows) {
    parts_->cache.copy_pages(row.restore_from, row.state);
    parts_->cache.copy_pages(row.state, row.save_to);
  }

  if (parts_->is_graph) {
    parts_->replay();
  } else if (plan.token_count() > 0) {
    parts_->compute(logits != nullptr ? std::span(*logits) : std::span<float>());
  }

  step.requests.insert(step.requests.end(), plan.scores.host.begin(), plan.scores.host.end());
  step.results.resize(step.requests.size());
  const std::span results(step.results);
  device.download(parts_->memory.results, std::as_writable_bytes(results.first(step.samples)));
  device.download(parts_->memory.scores, std::as_writable_bytes(results.subspan(step.samples)));
  for (const Row& row : rows) step.row_tokens.push_back(static_cast<int>(row.tokens.size()));
  device.download(marks.on_device, std::as_writable_bytes(std::span(step.overflow_marks)));
  step.fence = device.fence();
  parts_->started.push_back(
      std::move(step));  // Its vectors keep their memory, into which the device downloads.
}

std::optional<std::vector<SampledToken>> Runner::try_finish() {
  if (parts_->started.empty()) return std::nullopt;
  const StartedStep& step = parts_->started.front();
  const bool has_run = parts_->device.has_passed(step.fence);
  if (parts_->collective != nullptr) parts_->collective->check();
  if (!has_run) return std::nullopt;
  std::vector<SampledToken> sampled(step.requests.size());
  std::transform(step.requests.begin(), step.requests.end(), step.results.begin(), sampled.begin(),
                 to_sampled);
  parts_->overflowed_rows = overflowed_rows_of(step);
  parts_->started.pop_front();
  return sampled;
}

std::span<const int> Runner::overflowed_rows() const {
  return parts_->overflowed_rows;
}

// Without state there is nothing to do, since later tokens overwrite the KV of the rejected ones.
void Runner::keep(std::span<const int> kept) {
  assert(parts_->awaits_keep && parts_->started.empty());
  parts_->awaits_keep = false;
  if (parts_->cache.layout().state_pages > 0) parts_->keep(kept);
}

std::vector<HeadGuess> Runner::guess_with_head(std::span<const HeadQuery> queries,
                                               std::vector<float>* logits) {
  assert(!parts_->awaits_keep && parts_->started.empty());
  return parts_->memory.guesser.guess(queries, logits);
}

int Runner::max_head_drafts() const {
  return parts_->memory.guesser.max_drafts();
}

bool Runner::head_runs_once() const {
  return parts_->memory.rank.spec.draft_head.kind == DraftHeadKind::dspark;
}

// A second step that waited for its peers would hold back the first step's tokens.
bool Runner::can_queue_step() const {
  return !parts_->awaits_keep && parts_->started.size() < (parts_->only_queues ? 2 : 1);
}

std::vector<SampledToken> Runner::run(std::span<const Row> rows, std::vector<float>* logits) {
  assert(parts_->started.empty());
  start(rows, logits);
  parts_->device.synchronize();
  return try_finish().value();
}

std::span<const int> Runner::graph_sizes() const {
  return parts_->graph_sizes;
}

std::uint64_t Runner::progress() const {
  return parts_->device.progress();
}

}  // namespace baton::model

#include "actors/cli/import/reasons.hpp"

#include <algorithm>

namespace baton::sglang {
namespace {

struct Rule {
  std::string_view patterns;
  Verdict verdict;
  std::string_view text;
};

using enum Verdict;

// The first rule that matches counts. A flag that may change an answer, or who may send requests, is never
// `needless`.
constexpr Rule rules[] = {
    {"--config", differs, "The file was not read. Write its options as flags, and import again."},
    {"--ssl-keyfile-password", differs, "baton takes no password. Decrypt the key with `openssl pkey`."},
    {"--enable-ssl-refresh", needless, "baton always takes a renewed certificate from its files."},
    {"--ssl-certfile --ssl-keyfile --client-*-path --ca-cert-paths", needless,
     "Clients use one address, with server.tls_certificate. Nodes have their own TLS, from `baton certs`."},
    {"--ssl-* --tls-* --jwt-* --control-plane-*", differs,
     "baton knows its clients by API keys alone. Put a proxy before it."},
    {"--speculative-accept-threshold-*", differs,
     "A draft is accepted only if it is the token that was sampled, so speculation changes no answer."},
    {"--speculative-*-backend --speculative-attention-mode", needless, "baton has its own kernels."},
    {"--speculative-adaptive* SGLANG_ENABLE_SPEC_V2", needless,
     "Each step verifies as many drafts as are worth their cost."},
    {"--spec* SGLANG_*SPEC_*", differs, "baton speculates in its own way, which [speculation] sets."},
    {"--*lora*", differs, "baton has no LoRA."},
    {"--is-embedding --enable-multimodal --mm-* --limit-mm-*", differs,
     "baton only generates text from text."},
    {"--dtype --quant* --modelopt-* --torchao-*", differs, "The checkpoint decides the weights' format."},
    {"--ep --ep-* --expert-parallel* --pp --pp-* --pipeline-* --dp-size --*dp-attention* --attn-[dc]p-* "
     "--attention-*-parallel* --dcp-* --*-cp --*-dp-* --moe-a2a-* --moe-dense-* --deepep-* --*eplb* "
     "SGLANG_DEEPEP_*",
     differs, "A group is tensor-parallel only, and its experts are split among its ranks."},
    {"--download-dir", differs, "Set HF_HUB_CACHE to this folder, in the environment of `baton up`."},
    {"--allow-auto-truncate", differs, "A prompt that is too long gets a 400."},
    {"SGLANG_DEFAULT_THINKING SGLANG_*REASONING_EFFORT", differs,
     "Set `thinking` and `reasoning_effort` in model.chat_template_kwargs."},
    {"--stream-response-default-* SGLANG_MAX_NEW_TOKENS_LIMIT", differs, "Send these with each request."},
    {"--schedule-* --*priority*", differs,
     "Requests go by `priority`, the highest first, and then by arrival."},
    {"--max-concurrent-requests --rate-limit-*", differs,
     "Admission goes by the groups' free KV pages and their max_running_requests."},
    {"--request-timeout-secs SGLANG_REQ_RUNNING_TIMEOUT", differs,
     "admission.max_wait bounds the wait, and a request's deadline_ms its whole time."},
    {"--service-discovery* --*selector", differs, "The groups are those of this file."},
    {"--hicache-storage-backend-extra-config", differs,
     "It was not read. hicache.storage_dir and storage_size are all that storage needs."},
    {"--hicache-io-* --hicache-mem-* --hicache-storage-prefetch-*", needless,
     "There is one way to move pages. hicache.max_storage_wait bounds the wait for storage."},
    {"--hicache-size --hicache-ratio --hicache-write-policy --hicache-storage-backend", differs,
     "It had no effect without --enable-hierarchical-cache."},

    {"HF_HOME HF_HUB_CACHE HF_TOKEN HF_TOKEN_PATH HF_ENDPOINT HF_HUB_OFFLINE HF_HUB_DOWNLOAD_TIMEOUT "
     "XDG_CACHE_HOME",
     still_read, "For models from the hub."},
    {"NCCL_SOCKET_IFNAME NCCL_IB_* NCCL_NET*", needless, "A group is on one host, so NCCL uses no network."},
    {"NCCL_*", still_read, "For NCCL."},
    {"UCX_*", still_read, R"(For UCX, with cluster.kv_transport = "ucx".)"},
    {"CUDA_DEVICE_ORDER LD_LIBRARY_PATH", still_read, "For CUDA."},

    {"--host --port --nccl-* --dist-* --dp-worker-base-port --disaggregation-bootstrap-port SGLANG_HOST_IP "
     "GLOO_*",
     needless, "Clients use one address, and baton picks the ports of its ranks itself."},
    {"--disaggregation-transfer-backend --*-ib-device MC_* *MOONCAKE_* NIXL_*", needless,
     R"(KV goes through shared memory, or TLS between hosts. For RDMA, set cluster.kv_transport = "ucx".)"},
    {"--*watchdog-timeout SGLANG_DISAGGREGATION_*TIMEOUT SGLANG_DISAGGREGATION_HEARTBEAT_* --*health-* "
     "--cb-* "
     "--disable-circuit-breaker --retry-* --worker-startup-*",
     needless,
     "Supervisors restart what fails, and a slow step or a long queue is no failure. See [recovery]."},
    {"--policy --prefill-policy --decode-policy --cache-threshold --balance-* --load-balance-method "
     "--mini-lb "
     "--eviction-interval-secs --max-tree-size",
     needless, "The router always goes by cached prefixes and load."},
    {"--enable-metrics* --enable-cache-report --log-requests --enable-request-time-stats-logging "
     "--disaggregation-decode-enable-radix-cache",
     needless, "Always on."},
    {"--page-size", needless, "The model decides the size of a page."},
    {"--trust-remote-code PYTHON* PYTORCH_* TORCH* --*torch-compile*", needless, "baton runs no Python."},
    {"--*attention-backend --moe-runner-backend --*-gemm-backend --sampling-backend --grammar-backend "
     "--*flashinfer* --*cuda-graph* --*all-reduce SGL*_DEEPGEMM* SGLANG_OPT_*",
     needless, "baton has its own kernels."},
};

}  // namespace

Reason reason_for(const Setting& setting) {
  if (!setting.remark.empty()) return {differs, setting.remark};
  if (setting.kind == Setting::Kind::stray) {
    return {differs, "It belongs to no flag, or stands for flags that are not in the text."};
  }
  const auto fits = [&](const Rule& rule) { return matches(setting.name, rule.patterns); };
  const Rule* rule = std::ranges::find_if(rules, fits);
  if (rule == std::end(rules)) return {differs, "baton has no such setting."};
  return {rule->verdict, std::string(rule->text)};
}

}  // namespace baton::sglang

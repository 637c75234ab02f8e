#!/bin/bash
set -euo pipefail
MODEL=deepseek-ai/DeepSeek-V4-Flash
export HF_TOKEN=hf_hush NCCL_DEBUG=WARN SGLANG_DSV4_BF16_INDEX_K=1
export SGLANG_DISAGGREGATION_WAITING_TIMEOUT=600

CUDA_VISIBLE_DEVICES=0,1,2,3 python3 -m sglang.launch_server \
  --model-path "$MODEL" --trust-remote-code \
  --tp 4 --context-length 512Ki --mem-fraction-static 0.78 \
  --max-running-requests 256 --chunked-prefill-size 8192 \
  --tool-call-parser deepseekv4 --reasoning-parser deepseek-v4 \
  --enable-hierarchical-cache --hicache-ratio 1.5 \
  --disaggregation-mode prefill --disaggregation-transfer-backend nixl \
  --host 0.0.0.0 --port 30001 2>&1 | tee prefill.log

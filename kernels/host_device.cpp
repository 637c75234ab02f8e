#include "kernels/host_device.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>

#include "kernels/mapping.hpp"

namespace baton::kernels {

Buffer HostDevice::allocate(std::size_t bytes) {
  return map_zeros(bytes);
}

void HostDevice::upload(std::span<const std::byte> host, void* target) {
  std::copy(host.begin(), host.end(), static_cast<std::byte*>(target));
}

void HostDevice::download(const void* source, std::span<std::byte> host) {
  std::copy_n(static_cast<const std::byte*>(source), host.size(), host.begin());
}

void HostDevice::gather(std::span<const std::span<std::byte>> pieces, std::span<std::byte> whole) {
  for (const std::span<std::byte> piece : pieces) {
    std::copy(piece.begin(), piece.end(), whole.begin());
    whole = whole.subspan(piece.size());
  }
}

// An ordinary store first reads its cache line of the pool from memory. x86's non-temporal stores do not,
// which on a large pool nearly halves the time.
void HostDevice::scatter(std::span<const std::byte> whole, std::span<const std::span<std::byte>> pieces) {
  for (const std::span<std::byte> piece : pieces) {
    std::size_t done = 0;
#ifdef __SSE2__
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(piece.data()) % sizeof(__m128i) == 0;
    for (; is_aligned && done + sizeof(__m128i) <= piece.size(); done += sizeof(__m128i)) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&whole[done]));
      _mm_stream_si128(reinterpret_cast<__m128i*>(&piece[done]), bytes);
    }
#endif
    std::copy_n(whole.data() + done, piece.size() - done, piece.data() + done);
    whole = whole.subspan(piece.size());
  }
#ifdef __SSE2__
  _mm_sfence();  // Other threads may not see non-temporal stores before this.
#endif
}

void HostDevice::embed(const Embed& op) {
  share_out(op.output.rows, [&](int row) {
    op.table.read_row(op.tokens[row], std::span(op.output.row(row), op.table.columns));
  });
}

void HostDevice::copy_rows(const CopyRows& op) {
  for (int row = 0; row < op.output.rows; ++row) {
    const float* source = op.input.row(op.indices != nullptr ? op.indices[row] : row);
    std::copy_n(source, op.input.width, op.output.row(row) + op.first_column);
  }
}

void HostDevice::advance_window(const AdvanceWindow& op) {
  share_out(op.tokens, [&](int token) {
    if (!op.starts_copy(token)) return;
    for (int head = 0; head < op.cache.heads; ++head)
      std::copy_n(op.source(token, head), 2 * op.cache.matrix_bytes(), op.target(token, head));
  });
}

void HostDevice::grouped_gemm(const GroupedGemm& op) {
  gemms_.clear();
  for (int group = 0; group < op.groups; ++group) gemms_.push_back(op.group(group));
  gemm(gemms_);
}

void HostDevice::process_logits(const ProcessLogits& op) {
  share_out(op.request_count, [&](int index) {
    const LogitsRequest request = op.requests[index];
    for (int token = 0; token < op.vocab_size; ++token) op.scale(request, token);
    for (int offset = 0; offset < request.offset_count; ++offset) op.shift(request, offset);
  });
}

void HostDevice::mark_overflows(const MarkOverflows& op) {
  share_out(op.tables.front().rows, [&](int row) {
    for (const Activations& table : op.tables) {
      if (std::any_of(table.row(row), table.row(row) + op.columns_of(table), has_overflowed)) op.mark(row);
    }
  });
}

}  // namespace baton::kernels

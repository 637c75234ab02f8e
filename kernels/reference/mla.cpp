#include "kernels/reference/mla.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/ops/ranking.hpp"

namespace baton::kernels::reference {
namespace {

using Values = std::vector<double>;

double dot(const Values& row, const float* query) {
  return std::inner_product(row.begin(), row.end(), query, 0.0);
}

Values read_key(const IndexKeys& cache, int page, int slot) {
  const double scale =
      cache.has_scales() ? load_element(Dtype::f32, cache.scales(page) + slot * sizeof(float)) : 1;
  Values key(cache.width);
  for (int channel = 0; channel < cache.width; ++channel)
    key[channel] = scale * cache.matrix(page).at(slot, channel);
  return key;
}

Values read_row(const RowFormat& format, const std::byte* stored) {
  Values row(format.width);
  for (int channel = 0; channel < format.width; ++channel) {
    const bool is_narrow = channel < format.narrow;
    row[channel] =
        load_element(is_narrow ? Dtype::fp8 : format.wide_dtype(), stored + format.offset(channel));
    if (is_narrow)
      row[channel] *= power_of_two(std::to_integer<std::uint8_t>(stored[format.scale_offset(channel)]));
  }
  return row;
}

void attend(const Mla& op, int token, int head, const std::vector<Values>& rows) {
  const int width = op.cache.format.width;
  const int column = head * width;
  Values weights;
  for (const Values& row : rows) weights.push_back(op.scale * dot(row, op.queries.row(token) + column));
  if (op.sinks != nullptr) weights.push_back(op.sinks[head]);
  const double highest = *std::max_element(weights.begin(), weights.end());
  for (double& weight : weights) weight = std::exp(weight - highest);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (int channel = 0; channel < width; ++channel) {
    double sum = 0;
    for (std::size_t index = 0; index < rows.size(); ++index) sum += weights[index] * rows[index][channel];
    op.output.row(token)[column + channel] = static_cast<float>(sum / total);
  }
}

}  // namespace

void indexer_top_k(const IndexerTopK& op, int token) {
  std::vector<std::uint64_t> ranks;
  for (int block = 0; block < op.keys_of(token); ++block) {
    const Values key =
        read_key(op.cache, op.places.pages(token)[block / index_page_keys], block % index_page_keys);
    double score = 0;
    for (int head = 0; head < op.heads(); ++head) {
      score +=
          op.weights.row(token)[head] * std::max(0.0, dot(key, op.queries.row(token) + head * key.size()));
    }
    ranks.push_back(rank_of(static_cast<float>(score), block));
  }
  std::ranges::sort(ranks, std::greater());
  ranks.resize(std::min(op.keys_of(token), op.top_k));
  std::ranges::sort(ranks, {}, index_in);
  std::ranges::transform(ranks, op.picks_of(token), index_in);
}

void mla(const Mla& op, int token) {
  std::vector<Values> rows(op.rows_of(token));
  for (int index = 0; index < std::ssize(rows); ++index)
    rows[index] = read_row(op.cache.format, op.row(token, index));
  for (int head = 0; head < op.heads(); ++head) attend(op, token, head, rows);
}

}  // namespace baton::kernels::reference

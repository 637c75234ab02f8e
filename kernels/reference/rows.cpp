#include "kernels/reference/rows.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "kernels/reference/rms_norm.hpp"

namespace baton::kernels::reference {
namespace {

double activated(const Activate& op, double x) {
  if (op.function == Activation::sigmoid) return 1 / (1 + std::exp(-x));
  if (op.function == Activation::soft_cap) return op.cap * std::tanh(x / op.cap);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

}  // namespace

void add_norm(const AddNorm& op, int token) {
  const int width = op.residual.width;
  float* residual = op.residual.row(token);
  if (op.update != nullptr) {
    std::vector<float> update(width);
    std::copy_n(op.update + static_cast<std::ptrdiff_t>(token) * width, width, update.begin());
    for (int column = 0; op.bias != nullptr && column < width; ++column) update[column] += op.bias[column];
    if (op.update_norm.weight != nullptr) rms_norm(op.update_norm, update.data(), update.data());
    for (int column = 0; column < width; ++column) residual[column] += update[column];
  }
  for (int column = 0; op.factor != nullptr && column < width; ++column) residual[column] *= *op.factor;
  if (op.output.data == nullptr) return;
  if (op.norm.weight != nullptr) return rms_norm(op.norm, residual, op.output.row(token));
  for (int column = 0; column < width; ++column) op.output.row(token)[column] = residual[column];
}

void activate(const Activate& op, int token) {
  for (int column = 0; column < op.input.width; ++column) {
    const double factor = op.factors.data != nullptr ? op.factors.row(token)[column] : 1;
    op.output.row(token)[column] = static_cast<float>(activated(op, op.input.row(token)[column]) * factor);
  }
}

}  // namespace baton::kernels::reference

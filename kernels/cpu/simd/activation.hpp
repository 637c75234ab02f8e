// The CPU's activation functions.

namespace baton::kernels::cpu::HWY_NAMESPACE {

// 1 / sigmoid(x).
HWY_INLINE Vector inverse_sigmoid(Vector x) {
  return splat(1) + exp(hn::Min(hn::Neg(x), splat(exp_limit)));
}

HWY_INLINE Vector silu(Vector x) {
  return x / inverse_sigmoid(x);
}

HWY_INLINE Vector gated_by(const Glu& glu, Vector gate) {
  return gate / inverse_sigmoid(gate * (splat(glu.slope) + splat(glu.cubic) * gate * gate));
}

// Near 0 the formula with exp() would lose digits, so there it is a series.
HWY_INLINE Vector tanh(Vector x) {
  const Vector square = x * x;
  Vector series = hn::MulAdd(square, splat(62.0F / 2835), splat(-17.0F / 315));
  series = hn::MulAdd(square, series, splat(2.0F / 15));
  series = hn::MulAdd(square, series, splat(-1.0F / 3));
  const Vector far = splat(2) / inverse_sigmoid(x + x) - splat(1);
  return hn::IfThenElse(square < splat(0.09F), hn::MulAdd(x * square, series, x), far);
}

HWY_INLINE Vector activated(const Activate& op, Vector x) {
  if (op.function == Activation::gelu) return gated_by(geglu, x);
  const Vector result = op.function == Activation::sigmoid ? splat(1) / inverse_sigmoid(x)
                                                           : splat(op.cap) * tanh(x * splat(1 / op.cap));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

inline void activate(const Activate& op, int token) {
  for (int column = 0; column < op.input.width; column += lanes) {
    const Vector result = activated(op, load(op.input.row(token) + column));
    store(op.factors.data != nullptr ? result * load(op.factors.row(token) + column) : result,
          op.output.row(token) + column);
  }
}

}  // namespace baton::kernels::cpu::HWY_NAMESPACE

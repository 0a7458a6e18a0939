#include "measure/attention_reference.hpp"

#include <cmath>
#include <vector>

#include "core/dtype.hpp"
#include "core/operands.hpp"
#include "core/text.hpp"
#include "formats/codec.hpp"
#include "measure/tensor.hpp"

namespace cliffless {
namespace {

/// The row at an index, whose last number is not used.
std::vector<double> row_of(const View& view, const Dims& at) {
  Index offset = 0;
  for (int axis = 0; axis + 1 < view.rank(); ++axis) offset += at[axis] * view.strides[axis];
  const auto* first = static_cast<const std::byte*>(view.data) + bytes_of(view.dtype, offset);
  const Index count = view.shape.back();
  if (is_quantized(view.dtype)) {
    std::vector<float> values(count);
    formats::dequantize_row(view.dtype, first, count, values.data());
    return {values.begin(), values.end()};
  }
  std::vector<double> values(count);
  for (Index i = 0; i < count; ++i) {
    const Index place = i * view.strides.back();
    values[i] = view.dtype != DType::boolean  ? element_at(first, view.dtype, place)
                : first[place] != std::byte{} ? 0
                                              : -INFINITY;
  }
  return values;
}

double number_of(const View& per_head, Index head) {
  return element_at(per_head.data, per_head.dtype, head * per_head.strides[0]);
}

/// The keys that one query sees.
struct Scores {
  std::vector<Index> keys;
  std::vector<double> values;
  /// The greatest sum of the magnitudes that go into one.
  double magnitude = 0;
};

Scores scores_of(const AttentionClaim& claim, const Dims& query, Dims key) {
  const AttentionSettings& settings = claim.settings;
  const int row = query.size() - 2;
  const Index keys = claim.k.shape[row];
  const Index position = keys - claim.q.shape[row] + query[row];
  const std::vector<double> q = row_of(claim.q, query);
  const double scale = settings.scale.value_or(1 / std::sqrt(std::max<double>(std::ssize(q), 1)));
  const std::vector<double> mask =
      settings.mask ? row_of(*settings.mask, query) : std::vector<double>(keys);
  const DType mask_type =
      settings.mask && size_of(settings.mask->dtype) == 2 ? settings.mask->dtype : DType::f32;
  const double slope = settings.slopes ? number_of(*settings.slopes, query[row - 1]) : 1;
  Scores scores;
  for (Index j = 0; j < keys; ++j) {
    if (((settings.causal || settings.window) && j > position) ||
        (settings.window && position - j >= *settings.window) || mask[j] <= -largest_of(mask_type))
      continue;
    key[row] = j;
    const std::vector<double> k = row_of(claim.k, key);
    double score = 0;
    double magnitude = std::abs(slope * mask[j]) + settings.softcap.value_or(0);
    for (std::size_t d = 0; d < q.size(); ++d) {
      score += scale * q[d] * k[d];
      magnitude += std::abs(scale * q[d] * k[d]);
    }
    if (settings.softcap) score = *settings.softcap * std::tanh(score / *settings.softcap);
    scores.keys.push_back(j);
    scores.values.push_back(score + slope * mask[j]);
    if (std::isfinite(magnitude)) scores.magnitude = std::max(scores.magnitude, magnitude);
  }
  return scores;
}

std::optional<std::string> check_query(const AttentionClaim& claim, Dims at) {
  const int row = at.size() - 2;
  Dims key = at;
  key[row - 1] /= claim.q.shape[row - 1] / claim.k.shape[row - 1];
  Scores scores = scores_of(claim, at, key);
  const double sink =
      claim.settings.sinks ? number_of(*claim.settings.sinks, at[row - 1]) : -INFINITY;
  if (std::isfinite(sink)) scores.magnitude = std::max(scores.magnitude, std::abs(sink));
  double peak = std::max(sink, -largest_of(DType::f64));
  for (const double score : scores.values) peak = std::max(peak, score);

  const std::vector<double> got = row_of(claim.y, at);
  std::vector<double> sums(got.size());
  std::vector<double> weighed(got.size());
  std::vector<double> all(got.size());
  double total = std::exp(sink - peak);
  for (std::size_t j = 0; j < scores.keys.size(); ++j) {
    key[row] = scores.keys[j];
    const std::vector<double> v = row_of(claim.v, key);
    const double share = std::exp(scores.values[j] - peak);
    total += share;
    for (std::size_t d = 0; d < v.size(); ++d) {
      sums[d] += share * v[d];
      weighed[d] += share * std::abs(v[d]);
      all[d] += std::abs(v[d]);
    }
  }
  if (total == 0) total = 1;

  const auto keys = static_cast<double>(claim.k.shape[row]);
  const auto depth = static_cast<double>(claim.q.shape.back());
  const bool precise = claim.accuracy == Accuracy::strict && claim.y.dtype == DType::f32;
  const auto rounding = [&](const View& x) { return claim.shortcuts.rounding_of(x.dtype); };
  const double in_scores = (depth + 12) * 0x1p-24 + rounding(claim.q) + rounding(claim.k);
  const double in_weights = claim.shortcuts.rounding_of(DType::f32) + rounding(claim.v);
  const double relative = std::exp(2 * in_scores * scores.magnitude) * (1 + in_weights) - 1 +
                          (320 + keys / 16) * 0x1p-24 + (precise ? 0 : 0x1p-16);
  const FloatFormat output = format_of(claim.y.dtype);
  for (std::size_t d = 0; d < got.size(); ++d) {
    const double expected = sums[d] / total;
    const double before = relative * weighed[d] / total + 0x1p-63 * all[d] + keys * 0x1p-149;
    const double bound = before + std::ldexp(std::abs(expected) + before, -output.mantissa - 1) +
                         std::ldexp(1, output.least_exponent - output.mantissa - 1);
    if (std::isfinite(expected) ? std::abs(got[d] - expected) <= bound : !std::isfinite(got[d]))
      continue;
    at.back() = static_cast<Index>(d);
    return concat("element ", at, " is ", got[d], ", not within ", bound, " of ", expected);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_error(const AttentionClaim& claim, Index most_terms) {
  const View& y = claim.y;
  const Index queries = count_of(y.shape) / y.shape.back();
  const Index terms = claim.k.shape[y.rank() - 2] * (claim.q.shape.back() + y.shape.back());
  const Index samples = greater(most_terms / greater(terms, 1), 4);
  const Index every = queries <= samples ? 1 : queries / samples | 1;
  for (Index query = 0; query < queries; ++query) {
    Dims at = y.shape;
    Index rest = query;
    for (int axis = y.rank() - 2; axis >= 0; rest /= y.shape[axis--])
      at[axis] = rest % y.shape[axis];
    const auto is_nan = [](double x) { return std::isnan(x); };
    if (query % every != 0 && query != queries - 1 && std::ranges::none_of(row_of(y, at), is_nan))
      continue;
    if (auto error = check_query(claim, at)) return error;
  }
  return std::nullopt;
}

}  // namespace cliffless

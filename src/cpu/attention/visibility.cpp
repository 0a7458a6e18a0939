#include "cpu/attention/visibility.hpp"

#include <bit>

#include "core/dtype.hpp"
#include "core/scalar.hpp"

namespace cliffless::cpu {
namespace {

/// The first of the keys whose entry fails the test, or their end.
template <class Bits, class Test>
Index first_not(const std::byte* mask, Index stride, Range keys, Test test) {
  const auto passes = [&](Index at) {
    return test(read_as<Bits>(mask + at * Index{sizeof(Bits)}));
  };
  constexpr Index kRun = 64 / sizeof(Bits);
  Index key = keys.first;
  // With no branch inside, a run is tested in vectors.
  for (; stride == 1 && key + kRun <= keys.end; key += kRun) {
    Bits fails = 0;
    for (Index i = 0; i < kRun; ++i) fails |= passes(key + i) ? 0 : 1;
    if (fails != 0) break;
  }
  while (key < keys.end && passes(key * stride)) ++key;
  return key;
}

template <class Bits, class Hides, class AddsNothing>
RowSpan scan_row(const std::byte* mask, Index stride, Range keys, Hides hides,
                 AddsNothing adds_nothing) {
  const Index first = first_not<Bits>(mask, stride, keys, hides);
  const Index end = first_not<Bits>(mask, stride, {first, keys.end}, adds_nothing);
  const bool plain = first_not<Bits>(mask, stride, {end, keys.end}, hides) == keys.end;
  return {{first, plain ? end : keys.end}, plain, mask};
}

/// By the bits of the numbers: those from kLowest to kMinusInfinity hide.
template <class Bits, Bits kLowest, Bits kMinusInfinity>
RowSpan scan_added(const std::byte* mask, Index stride, Range keys) {
  return scan_row<Bits>(
      mask, stride, keys,
      [](Bits x) { return static_cast<Bits>(x - kLowest) <= kMinusInfinity - kLowest; },
      [](Bits x) { return static_cast<Bits>(x << 1) == 0; });
}

}  // namespace

float hiding_value(DType mask) {
  return static_cast<float>(-largest_of(size_of(mask) == 2 ? mask : DType::f32));
}

RowSpan Visibility::scan(const std::byte* mask, Range keys) const {
  if (!p_.mask || keys.empty()) return {keys, true, mask};
  const Index stride = p_.mask->col_stride;
  switch (p_.mask->dtype) {
    case DType::f16:
      return scan_added<std::uint16_t, 0xFBFF, 0xFC00>(mask, stride, keys);
    case DType::bf16:
      return scan_added<std::uint16_t, 0xFF7F, 0xFF80>(mask, stride, keys);
    case DType::f32:
      return scan_added<std::uint32_t, 0xFF7FFFFF, 0xFF800000>(mask, stride, keys);
    case DType::f64:
      return scan_added<std::uint64_t, std::bit_cast<std::uint64_t>(-largest_of(DType::f32)),
                        0xFFF0000000000000>(mask, stride, keys);
    default:
      return scan_row<std::uint8_t>(
          mask, stride, keys, [](std::uint8_t x) { return x == 0; },
          [](std::uint8_t x) { return x != 0; });
  }
}

Range Visibility::look(const Group& group, Range rows, Range keys) {
  if (mask_ == group.mask.first_head.data && rows_ == rows && keys_ == keys) return any_;
  mask_ = group.mask.first_head.data;
  rows_ = rows;
  keys_ = common_ = keys;
  any_ = {};
  const Index heads = group.q.heads;
  Index query = rows.first / heads;
  Index head = rows.first % heads;
  Range scanned;
  for (Index i = 0; i < rows.size(); ++i) {
    const std::byte* mask = p_.mask ? group.mask.row(query, head) : nullptr;
    const Range allowed = keys.within({p_.first_key(query), p_.end_key(query)});
    const bool repeats = i > 0 && spans_[i - 1].mask == mask && scanned == allowed;
    const RowSpan& span = spans_[i] = repeats ? spans_[i - 1] : scan(mask, allowed);
    scanned = allowed;
    any_ = any_.joined(span.keys);
    common_ = span.plain ? common_.within(span.keys) : Range{};
    if (++head == heads) {
      head = 0;
      ++query;
    }
  }
  return any_;
}

Sight Visibility::within(Range rows, Range block, Index origin, float* first, float* end) const {
  if (block.within(common_) == block) return {block};
  Sight sight;
  RowSpan last{};
  Range scanned;
  for (Index i = 0; i < rows.size(); ++i) {
    RowSpan span = spans_[rows.first + i];
    span.keys = span.keys.within(block);
    if (!span.plain) {
      const bool repeats = span.mask == last.mask && span.keys == scanned;
      scanned = span.keys;
      span = last = repeats ? last : scan(span.mask, span.keys);
    }
    if (span.keys.empty()) span.keys = {origin, origin};
    if (i > 0 && span.keys != sight.keys) sight.whole = false;
    sight.keys = sight.keys.joined(span.keys);
    sight.biased = sight.biased || !span.plain;
    first[i] = static_cast<float>(span.keys.first - origin);
    end[i] = static_cast<float>(span.keys.end - origin);
  }
  sight.whole = sight.whole && !sight.biased;
  return sight;
}

bool Visibility::sees(Index row, Index key) const {
  const RowSpan& span = spans_[row];
  return !scan(span.mask, span.keys.within({key, key + 1})).keys.empty();
}

}  // namespace cliffless::cpu

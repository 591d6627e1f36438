// Which facts a launch is compiled for.
#include "compiler/facts/facts.h"

#include <algorithm>

namespace kirc {
namespace {

using Kind = Quantity::Kind;

// Each class is a variant to compile, so there are few.
Bound class_of(int64_t value) {
  for (const int64_t most : {small_count, int64_t{INT32_MAX}}) {
    if (value >= 0 && value <= most) return {0, most};
    if (value < 0 && value >= -most) return {-most, most};
  }
  return value >= 0 ? Bound{.least = 0} : Bound{};
}

Bound coarse_array_bound(const Quantity& quantity, const ArrayQuantities& array, int64_t value) {
  Bound bound = class_of(value);
  // What wide loads need of rows: that each starts where the first does, within 16 bytes.
  const auto keep_rows_aligned = [&](int64_t unit) {
    if (widest_access_bytes % unit == 0 && value % (widest_access_bytes / unit) == 0)
      bound.multiple_of = widest_access_bytes / unit;
  };
  const int rank = array.slots.rank();
  const auto is_of_fastest_axis = [&] {
    return array.slots.axis_of(quantity.index) == (array.layout == Layout::C ? rank - 1 : 0);
  };
  switch (quantity.kind) {
    case Kind::ItemSize: return Bound::exactly(value);
    case Kind::Address: return {.multiple_of = value % widest_access_bytes == 0 ? widest_access_bytes : 1};
    case Kind::Overlaps: return value == 0 ? Bound::exactly(0) : Bound{};
    case Kind::Reach:
      if (value <= small_count) return {.most = small_count};
      return value / small_count < array.item_size || value == small_count * array.item_size
                 ? Bound{.most = small_count * array.item_size}
                 : Bound{};
    case Kind::Stride: {
      const bool is_fastest = array.layout == Layout::Any || is_of_fastest_axis();
      if (is_fastest && value == array.item_size) return Bound::exactly(value);
      if (rank > 1) keep_rows_aligned(1);
      return bound;
    }
    case Kind::Extent:
      if (rank > 1 && array.layout != Layout::Any && is_of_fastest_axis()) keep_rows_aligned(array.item_size);
      [[fallthrough]];
    default:
      if (value > 0) bound.least = 1;
      return bound;
  }
}

}  // namespace

std::optional<Dim3> exact_block(const Facts& facts) {
  if (!facts[0].is_exact() || !facts[1].is_exact() || !facts[2].is_exact()) return std::nullopt;
  return Dim3{facts[0].least, facts[1].least, facts[2].least};
}

std::optional<size_t> first_broken(const Facts& facts, const Measurement& launch) {
  for (size_t at = 0; at < facts.size(); ++at) {
    if (!facts[at].admits(launch[at])) return at;
  }
  return std::nullopt;
}

Facts coarse_facts(const Quantities& quantities, const Measurement& launch) {
  Facts facts(quantities.all.size());
  for (size_t at = 0; at < facts.size(); ++at) {
    const Quantity& quantity = quantities.all[at];
    if (quantity.array >= 0) {
      facts[at] = coarse_array_bound(quantity, quantities.arrays[quantity.array], launch[at]);
    } else if (quantity.kind == Kind::Block) {
      facts[at] = Bound::exactly(launch[at]);
    } else if (quantity.kind == Kind::Threads ||
               (quantity.kind == Kind::Integer && size_of(quantity.scalar) >= 4)) {
      facts[at] = class_of(launch[at]);
    }
  }
  return facts;
}

bool can_be_constant(const Quantity& quantity) { return quantity.kind < Kind::Address; }

Facts with_constants(Facts facts, const Quantities& quantities, const Measurement& launch) {
  for (size_t at = 0; at < facts.size(); ++at) {
    if (can_be_constant(quantities.all[at])) facts[at] = Bound::exactly(launch[at]);
  }
  return facts;
}

Bound both(const Bound& a, const Bound& b) {
  return {std::max(a.least, b.least), std::min(a.most, b.most), std::max(a.multiple_of, b.multiple_of)};
}

Facts both(Facts a, const Facts& b) {
  for (size_t at = 0; at < a.size(); ++at) a[at] = both(a[at], b[at]);
  return a;
}

Facts either(const Facts& a, const Facts& b) {
  const auto step_of = [](const Bound& bound) {
    if (!bound.is_exact()) return bound.multiple_of;
    const int64_t bits = bound.least | widest_access_bytes;
    return std::max(bits & -bits, bound.multiple_of);
  };
  Facts facts = a;
  for (size_t at = 0; at < facts.size(); ++at) {
    if (a[at] == b[at]) continue;
    facts[at] = {std::min(a[at].least, b[at].least), std::max(a[at].most, b[at].most),
                 std::min(step_of(a[at]), step_of(b[at]))};
  }
  return facts;
}

}  // namespace kirc

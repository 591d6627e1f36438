// Listing a kernel's quantities, and measuring them at a launch.
#include <llvm/Support/MathExtras.h>

#include "compiler/facts/facts.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

using Kind = Quantity::Kind;

void add_array(Quantities& list, const std::string& name, const Type& type) {
  const auto slots = abi::ArraySlots::of(type, list.slot_count);
  const int array = static_cast<int>(list.arrays.size());
  const auto add = [&](Kind kind, const std::string& suffix, size_t slot) {
    list.all.push_back({kind, name + suffix, static_cast<int>(slot), array});
  };
  if (!slots.is_record()) {
    add(Kind::Size, ".size", slots.size());
    add(Kind::ItemSize, ".itemsize", slots.item_size());
  }
  for (int axis = 0; axis < type.rank; ++axis)
    add(Kind::Extent, cat(".shape[", axis, ']'), slots.extent(axis));
  for (int axis = 0; axis < type.rank; ++axis)
    add(Kind::Stride, cat(".strides[", axis, ']'), slots.stride(axis));
  list.arrays.push_back(
      {name, slots, slots.is_record() ? type.size : type.element().size, type.layout, list.all.size()});
  add(Kind::Address, ".address", slots.data());
  add(Kind::Reach, ".reach", slots.data());
  add(Kind::Overlaps, ".overlaps", slots.data());
  list.slot_count = static_cast<int>(slots.end());
}

void add_parameter(Quantities& list, const std::string& name, const Type& type) {
  switch (type.kind) {
    case Type::Kind::Scalar:
      if (abi::is_bool_or_integer(type.scalar))
        list.all.push_back({Kind::Integer, name, list.slot_count, -1, type.scalar});
      [[fallthrough]];
    case Type::Kind::Vector: list.slot_count += abi::ValueSlots::of(type).count; return;
    case Type::Kind::Tuple:
      for (size_t at = 0; at < type.members.size(); ++at)
        add_parameter(list, cat(name, '[', at, ']'), type.members[at].type);
      return;
    case Type::Kind::Record:
    case Type::Kind::Array: return add_array(list, name, type);
  }
}

struct Addresses {
  uint64_t begin = 0;
  uint64_t end = 0;
};

// An array that claims more than the address space takes all of it.
Addresses addresses_of(const ArrayQuantities& array, std::span<const uint64_t> slots) {
  const uint64_t data = slots[array.slots.data()];
  uint64_t below = 0;
  auto above = static_cast<uint64_t>(array.item_size);
  for (int axis = 0; axis < array.slots.rank(); ++axis) {
    const uint64_t extent = slots[array.slots.extent(axis)];
    const uint64_t stride = slots[array.slots.stride(axis)];
    if (extent == 0) return {data, data};
    const bool is_backward = static_cast<int64_t>(stride) < 0;
    uint64_t& side = is_backward ? below : above;
    side = llvm::SaturatingMultiplyAdd(extent - 1, is_backward ? -stride : stride, side);
  }
  return below > data ? Addresses{0, ~uint64_t{0}}
                      : Addresses{data - below, llvm::SaturatingAdd(data, above)};
}

}  // namespace

Quantities::Quantities(const KernelInfo& kernel) {
  constexpr std::array names{"blockDim.", "gridDim.", "gridsize."};
  for (const Kind kind : {Kind::Block, Kind::Grid, Kind::Threads}) {
    for (int axis = 0; axis < 3; ++axis)
      all.push_back({kind, cat(names[static_cast<size_t>(kind)], "xyz"[axis]), axis});
  }
  for (const Parameter& parameter : kernel.parameters) add_parameter(*this, parameter.name, parameter.type);
}

void Quantities::measure(const Dim3& grid, const Dim3& block, std::span<const uint64_t> slots,
                         Measurement& out) const {
  out.assign({block.x, block.y, block.z, grid.x, grid.y, grid.z, grid.x * block.x, grid.y * block.y,
              grid.z * block.z});
  const size_t of_launch = out.size();
  out.resize_for_overwrite(all.size());
  for (size_t at = of_launch; at < all.size(); ++at)
    out[at] = abi::read_integer(slots[all[at].index], all[at].scalar);

  llvm::SmallVector<Addresses, 16> taken;
  for (const ArrayQuantities& array : arrays) {
    const uint64_t data = slots[array.slots.data()];
    const Addresses own = addresses_of(array, slots);
    out[array.address + 1] = static_cast<int64_t>(
        std::min<uint64_t>(std::max(data - own.begin, own.end - data), std::numeric_limits<int64_t>::max()));
    out[array.address + 2] = 0;
    for (size_t other = 0; other < taken.size(); ++other) {
      if (std::max(own.begin, taken[other].begin) >= std::min(own.end, taken[other].end)) continue;
      ++out[array.address + 2];
      ++out[arrays[other].address + 2];
    }
    taken.push_back(own);
  }
}

}  // namespace kirc

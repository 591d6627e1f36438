#include "compiler/tunings/launch_plan.h"

#include <algorithm>
#include <numeric>

namespace kirc {

void PlannedExtent::divide(int64_t count) {
  const int64_t common = std::gcd(factor, count);
  factor /= common;
  divisor *= count / common;
}

LaunchShape LaunchPlan::apply(const LaunchShape& users) const {
  const std::array<int64_t, 7> given{
      users.grid.x, users.grid.y, users.grid.z, users.block.x, users.block.y, users.block.z, 1};
  const auto real = [&](const PlannedExtent& extent) {
    return extent.apply(given[static_cast<size_t>(extent.from)]);
  };
  return {{real(grid[0]), real(grid[1]), real(grid[2])},
          {real(block[0]), real(block[1]), real(block[2])},
          users.shared_bytes + added_shared_bytes};
}

Facts planned_facts(const LaunchPlan& plan, Facts facts, const Dim3& block) {
  using Kind = Quantity::Kind;
  const auto bound_of = [&](Kind kind, int axis) -> Bound& { return facts[Quantities::of_axis(kind, axis)]; };
  // With the block fixed, a bound on the threads is one on the grid. No grid has more than INT32_MAX blocks.
  std::array<Bound, 7> given;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t in_block = std::array{block.x, block.y, block.z}[axis];
    const Bound& grid = bound_of(Kind::Grid, axis);
    const Bound threads = std::exchange(bound_of(Kind::Threads, axis), {});
    const int64_t least = ((std::max<int64_t>(threads.least, 1) - 1) / in_block) + 1;
    given[axis] = {std::max(grid.least, least),
                   std::min<int64_t>({grid.most, threads.most / in_block, INT32_MAX})};
    given[3 + axis] = Bound::exactly(in_block);
  }
  given.back() = Bound::exactly(1);
  const auto real = [&](const PlannedExtent& extent) {
    const Bound& users = given[static_cast<size_t>(extent.from)];
    return Bound{extent.apply(users.least), extent.apply(users.most)};
  };
  for (int axis = 0; axis < 3; ++axis) {
    bound_of(Kind::Grid, axis) = real(plan.grid[axis]);
    bound_of(Kind::Block, axis) = real(plan.block[axis]);
  }
  return facts;
}

}  // namespace kirc

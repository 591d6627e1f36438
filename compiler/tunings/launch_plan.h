// How a variant is really launched, as a function of the launch that the user asked for. The compiler states
// the plan, and the runtime follows it.
#pragma once

#include "compiler/facts/facts.h"
#include "compiler/support/encoding.h"

namespace kirc {

struct LaunchShape {
  Dim3 grid;
  Dim3 block;
  int64_t shared_bytes = 0;

  bool operator==(const LaunchShape&) const = default;
};

// One extent of the real grid or block: one of the user's, divided and rounded up, and then multiplied.
struct PlannedExtent {
  enum class From : uint8_t { GridX, GridY, GridZ, BlockX, BlockY, BlockZ, One };

  From from = From::One;
  int64_t divisor = 1;
  int64_t factor = 1;

  int64_t apply(int64_t users) const { return (divisor == 1 ? users : ((users - 1) / divisor) + 1) * factor; }
  // It is exact where `count` divides the extent. Elsewhere the extent may come out larger.
  void divide(int64_t count);
  bool operator==(const PlannedExtent&) const = default;
};

// It starts as the user's own launch.
struct LaunchPlan {
  using From = PlannedExtent::From;

  std::array<PlannedExtent, 3> grid{{{From::GridX}, {From::GridY}, {From::GridZ}}};
  std::array<PlannedExtent, 3> block{{{From::BlockX}, {From::BlockY}, {From::BlockZ}}};
  int64_t added_shared_bytes = 0;  // dynamic, after the user's

  LaunchShape apply(const LaunchShape& users) const;
  bool operator==(const LaunchPlan&) const = default;
};

// Turns facts of the user's launch into facts of the real one. They must fix the user's block, as `block`.
Facts planned_facts(const LaunchPlan& plan, Facts facts, const Dim3& block);

constexpr PlannedExtent::From last_of(PlannedExtent::From) { return PlannedExtent::From::One; }

void for_fields(encoding::Is<PlannedExtent> auto& value, auto visit) {
  auto& [from, divisor, factor] = value;
  visit(from, divisor, factor);
}

void for_fields(encoding::Is<LaunchPlan> auto& value, auto visit) {
  auto& [grid, block, added_shared_bytes] = value;
  visit(grid[0], grid[1], grid[2], block[0], block[1], block[2], added_shared_bytes);
}

}  // namespace kirc

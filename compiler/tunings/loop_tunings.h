// The rows of table.cpp that work on loops.
#pragma once

#include "compiler/tunings/row.h"

namespace llvm {
class Loop;
}

namespace kirc {

SourcePlace place_of(const llvm::Loop& loop);

// Gives each thread helpers, which share the independent rounds of its loops. Each takes about `count`
// rounds.
TuningOutcome spread_rounds(const TunedKernel& kernel, int count);
std::optional<int> advise_spreading_rounds(const TunedKernel& kernel);

// Where each thread walks along its own row, a warp moves tiles of those rows through shared memory. A
// thread's share of the tiles is up to `count` times 32 bytes.
TuningOutcome stage_rows(const TunedKernel& kernel, int count);
std::optional<int> advise_staging_rows(const TunedKernel& kernel);
bool gains_from_tiles(const TunedKernel& kernel);

// Where no inner loop has rounds enough to enter an unrolled body.
std::optional<int> advise_rolled_loops(const TunedKernel& kernel);

}  // namespace kirc

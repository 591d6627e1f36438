// The tunings. docs/tunings.md describes each, and tests/files/tunings/ checks what each is for.
#include "compiler/support/warp.h"
#include "compiler/tunings/combine_atomics.h"
#include "compiler/tunings/loop_tunings.h"
#include "compiler/tunings/transformations.h"

namespace kirc {
namespace {

using Stage = TuningRow::Stage;

constexpr int x = 0;
constexpr int y = 1;
constexpr int z = 2;
constexpr int most_merged = 8;

bool never(const Facts& /*facts*/, int /*count*/) { return false; }
bool has_exact_block(const Facts& facts, int /*count*/) { return exact_block(facts).has_value(); }

template <int Axis>
bool leaves_a_warp(const Facts& facts, int count) {
  const std::optional<Dim3> block = exact_block(facts);
  return block && facts[Axis].least % count == 0 && block->count() / count >= warp_size;
}

// These two stand in where threads cannot be merged along y.
bool has_one_row(const Facts& facts, int count) {
  return leaves_a_warp<x>(facts, count) && facts[y].least == 1;
}
bool has_odd_rows(const Facts& facts, int count) {
  return leaves_a_warp<z>(facts, count) && facts[y].least % 2 != 0;
}

// Small blocks spread few threads over the GPU. Large ones save starting many blocks.
bool may_gain_by_size(const Facts& facts, int threads) {
  constexpr int usual = 256;
  constexpr int64_t few_threads = 1 << 17;
  const std::optional<Dim3> block = exact_block(facts);
  if (!block) return false;
  const bool has_few = LaunchPlan().blocks().bound(facts).most <= few_threads / block->count();
  return has_few ? threads <= usual : threads >= usual / 2;
}

bool may_have_many_blocks(const Facts& facts, int count) {
  constexpr int64_t many = 8192;
  return has_exact_block(facts, count) && LaunchPlan().blocks().bound(facts).most >= many;
}

void unroll_far(TuningChoices& choices) {
  choices = {.whole_loop = 4096, .inner_loop = 1024, .copies = 16, .batches_divisions = true};
}

void unroll_little(TuningChoices& choices) {
  choices = {
      .whole_loop = 256, .copies = 1, .near_copies = 1, .batches_divisions = choices.batches_divisions};
}

// A loop that has been unrolled entirely is no longer there to work on.
void keep_long_loops(TuningChoices& choices) { choices.whole_loop = 128; }

void batch(TuningChoices& choices) { choices.batches_divisions = true; }

template <int Axis, bool AreNeighbours = true>
TuningOutcome merge(const TunedKernel& kernel, int count) {
  return merge_threads(kernel, {count, Axis, AreNeighbours});
}

// KIRC_TIERS=force:N counts along this order, so a new row goes last, and `plain` stays first.
constexpr auto rows = std::to_array<TuningRow>({
    {.name = "plain"},
    {.name = "unrolled", .choose = unroll_far},
    {.name = "rolled", .advise = advise_rolled_loops, .choose = unroll_little},
    {.name = "x",
     .stage = Stage::Merging,
     .most_count = most_merged,
     .tried_counts = {2, 4, 8},
     .applies = leaves_a_warp<x>,
     .choose = batch,
     .transform = merge<x>},
    {.name = "y",
     .stage = Stage::MergingRows,
     .most_count = most_merged,
     .tried_counts = {2, 4, 8},
     .applies = leaves_a_warp<y>,
     .choose = batch,
     .transform = merge<y>},
    {.name = "spread",
     .stage = Stage::Merging,
     .most_count = most_merged,
     .tried_counts = {2},
     .applies = has_one_row,
     .choose = batch,
     .transform = merge<x, false>},
    {.name = "z",
     .stage = Stage::MergingRows,
     .most_count = most_merged,
     .tried_counts = {2},
     .applies = has_odd_rows,
     .choose = batch,
     .transform = merge<z>},
    {.name = "roomy",
     .applies = has_exact_block,
     .choose = unroll_far,
     .transform = allow_more_registers,
     .moment = TuningRow::Moment::Early},
    {.name = "coalesce",
     .stage = Stage::Threads,
     .most_count = 1024,
     .tried_counts = {8, 32, 128},
     .applies = has_exact_block,
     .advise = advise_coalescing,
     .transform = coalesce},
    {.name = "block",
     .stage = Stage::Sizes,
     .most_count = 1024,
     .tried_counts = {64, 128, 256, 512, 1024},
     .applies = may_gain_by_size,
     .advise = advise_block_size,
     .transform = resize_blocks},
    {.name = "resident",
     .stage = Stage::Blocks,
     .applies = may_have_many_blocks,
     .transform = keep_blocks_resident,
     .then = "loop-simplify,lcssa,licm-loop-deletion"},
    {.name = "combine",
     .stage = Stage::Atomics,
     .applies = has_exact_block,
     .advise = advise_combining,
     .transform = combine_atomics,
     .then = after_combining},
    {.name = "match",
     .stage = Stage::Atomics,
     .applies = has_exact_block,
     .transform = match_atomics,
     .then = after_combining},
    {.name = "rounds",
     .stage = Stage::Loops,
     .most_count = 64,
     .tried_counts = {2, 8, 32},
     .applies = has_exact_block,
     .advise = advise_spreading_rounds,
     .choose = keep_long_loops,
     .transform = spread_rounds},
    {.name = "tiles",
     .stage = Stage::Rows,
     .most_count = 8,
     .tried_counts = {4, 8},
     .applies = has_exact_block,
     .advise = advise_staging_rows,
     .choose = keep_long_loops,
     .transform = stage_rows,
     .then = "sroa"},
    {.name = "pack",  // the search adds it where merging leaves small blocks
     .stage = Stage::Blocks,
     .most_count = 1024,
     .tried_counts = {128},
     .applies = never,
     .transform = pack_merged_threads},
    {.name = "interior",
     .stage = Stage::Rows,
     .applies = has_exact_block,
     .transform = separate_interior,
     .then = "simplifycfg,instcombine,simplifycfg,unroll-whole-loops,sroa,early-cse-memssa"},
    {.name = "advised", .applies = never},
});

}  // namespace

std::span<const TuningRow> tuning_rows() { return rows; }

}  // namespace kirc

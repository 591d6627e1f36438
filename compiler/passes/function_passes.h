// kirc's own passes over one function. Each says whether it changed anything. pass_table.cpp has their names.
#pragma once

#include <llvm/IR/PassManager.h>

#include "compiler/tunings/choices.h"

namespace kirc {

struct PassContext {
  llvm::FunctionAnalysisManager& analyses;
  const TuningChoices& tuning;
};

// Decides comparisons by the operands' ranges, and picks cheaper operations where those allow.
bool fold_by_ranges(llvm::Function& function, const PassContext& context);

// Moves 64-bit comparisons, divisions and counters to 32 bits where the result is the same.
bool narrow_integers(llvm::Function& function, const PassContext& context);

// Gives each access the form `array + 32-bit index + constant` if the array is small, and its alignment.
bool shape_addresses(llvm::Function& function, const PassContext& context);

// Keeps a product for the loop's next round, where that would compute it again.
bool reuse_across_rounds(llvm::Function& function, const PassContext& context);

// Moves loads from read-only arrays above divisions and square roots, which ptxas moves nothing across.
bool load_early(llvm::Function& function, const PassContext& context);

// Lets the f32 divisions and square roots of a block share one test for unusual operands.
bool batch_divisions(llvm::Function& function, const PassContext& context);

// Gives a loop's 64-bit divisions a short path for operands that are positive and fit 32 bits.
bool split_off_small_divisions(llvm::Function& function, const PassContext& context);

// In a function with many loops, hides the earlier ones from LLVM's analysis of the later ones. The second
// undoes it, and so does simplifycfg.
bool cut_loop_chains(llvm::Function& function, const PassContext& context);
bool join_loop_chains(llvm::Function& function, const PassContext& context);

// Unrolls loops that have a fixed count of rounds, and then few instructions.
bool unroll_whole_loops(llvm::Function& function, const PassContext& context);

// Unrolls the innermost loops that are left a few times, so that several loads are under way at once.
bool unroll_inner_loops(llvm::Function& function, const PassContext& context);

}  // namespace kirc

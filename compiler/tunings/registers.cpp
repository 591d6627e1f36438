#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

#include "compiler/tunings/transformations.h"

namespace kirc {

TuningOutcome allow_more_registers(const TunedKernel& kernel, int /*count*/) {
  constexpr llvm::StringLiteral least_blocks = "nvvm.minctasm";
  if (!kernel.block) return DoesNotSuit{"its block is not known"};
  if (kernel.code.hasFnAttribute(least_blocks)) return DoesNotSuit{"it asks for a number of blocks already"};
  if (llvm::LoopInfo(llvm::DominatorTree(kernel.code)).empty())
    return DoesNotSuit{"it has no loop that more registers could help"};
  kernel.code.addFnAttr(least_blocks, "1");
  return kernel.plan;
}

}  // namespace kirc

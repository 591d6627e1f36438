// The assembler's time grows with the code, so unrolling a loop that is too short for it only delays the
// launch.
#include <llvm/IR/InstrTypes.h>

#include "compiler/tunings/loop_sizes.h"
#include "compiler/tunings/loop_tunings.h"

namespace kirc {
namespace {

bool may_be_unrolled(const llvm::Loop* loop) {
  const auto is_convergent = [](const llvm::Instruction& instruction) {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    return call != nullptr && call->isConvergent();
  };
  return loop->isInnermost() && llvm::none_of(loop->blocks(), [&](const llvm::BasicBlock* block) {
           return llvm::any_of(*block, is_convergent);
         });
}

}  // namespace

std::optional<int> advise_rolled_loops(const TunedKernel& kernel) {
  constexpr int64_t most_rounds = 3;  // an unrolled body takes at least four
  constexpr int most_loops = 8;       // since each launch counts the rounds of all
  const auto count =
      llvm::count_if(llvm::LoopInfo(llvm::DominatorTree(kernel.code)).getLoopsInPreorder(), may_be_unrolled);
  if (count == 0 || count > most_loops) return std::nullopt;
  Movements movements(kernel.code, Movements::Guesses::None);
  auto loops = movements.loops().getLoopsInPreorder();
  llvm::erase_if(loops, std::not_fn(may_be_unrolled));
  Formula latest = 0;
  for (const llvm::Loop* loop : loops) {
    const std::optional<Formula> last = last_round_of(kernel, movements, *loop);
    if (!last) return std::nullopt;
    latest = larger(latest, *last);
  }
  if (!kernel.is_seen(at_most(latest, most_rounds - 1))) return std::nullopt;
  kernel.remark(place_of(*loops.front()), "the inner loops have at most 3 rounds, so they are not unrolled");
  return 0;
}

}  // namespace kirc

#include "compiler/passes/unroll_limit.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>

namespace kirc {
namespace {

bool asks_for_all(const llvm::Loop& loop) {
  return llvm::getBooleanLoopAttribute(&loop, "llvm.loop.unroll.full");
}

// 0 without one.
unsigned count_asked_for(const llvm::Loop& loop) {
  return llvm::getIntLoopAttribute(&loop, "llvm.loop.unroll.count");
}

uint64_t copies_of(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  const unsigned count = count_asked_for(loop);
  if (count == 0 && !asks_for_all(loop)) return 1;
  const unsigned trips = evolution.getSmallConstantTripCount(&loop);  // 0 when it is not known
  return std::max(count == 0 || trips == 0 ? count + trips : std::min(count, trips), 1U);
}

// What unrolling adds to the loop's instructions. It saturates just past the limit.
uint64_t growth_of(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  uint64_t inner = 0;
  for (const llvm::Loop* nested : loop) inner += growth_of(*nested, evolution);
  uint64_t size = inner;
  for (const llvm::BasicBlock* block : loop.blocks()) size += block->size();
  return std::min<uint64_t>(llvm::SaturatingMultiplyAdd(copies_of(loop, evolution) - 1, size, inner),
                            max_unrolled_instructions + 1);
}

}  // namespace

bool asks_for_unrolling(const llvm::Loop& loop) {
  return asks_for_all(loop) || count_asked_for(loop) > 0 ||
         llvm::any_of(loop, [](const llvm::Loop* nested) { return asks_for_unrolling(*nested); });
}

bool unrolls_too_far(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  return growth_of(loop, evolution) > max_unrolled_instructions;
}

}  // namespace kirc

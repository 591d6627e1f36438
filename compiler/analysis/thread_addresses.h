// Which addresses each thread of a block may touch. What depends on threadIdx alone is worked out for every
// thread, so that masks, divisions and tests such as `t < 16` need no algebra.
#pragma once

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

#include <map>

#include "compiler/analysis/ranges.h"
#include "compiler/analysis/shared_accesses.h"
#include "kirc/types.h"

namespace kirc {

constexpr unsigned warp_lanes = 32;

// A number that is not known at compile time, in a sum.
struct Unknown {
  bool is_common = false;        // it has one value in all of a block, for the whole launch
  bool may_count_lanes = false;  // it comes from threadIdx, as `grid.x % 32` does, and is no product
  llvm::ConstantRange range = llvm::ConstantRange::getFull(64);
};

// `own[thread] + the sum of factor * unknown`, modulo 2^32. There extensions and truncations change nothing,
// and wrapping does no harm: addresses whose low bits differ are different.
struct ThreadSum {
  std::vector<uint32_t> own;
  llvm::SmallMapVector<const Unknown*, uint32_t, 4> factors;
};

struct ThreadAccess {
  ThreadSum offset;                // from the start of its array
  int64_t bytes;                   // 0 when it may touch any of the array
  const llvm::BitVector* threads;  // those that may make it
};

// Whether two different threads may touch the same byte of one array.
bool may_overlap(const ThreadAccess& a, const ThreadAccess& b);

class ThreadAddresses {
 public:
  // Two warps along x stand for a block that is not known. The answers then prove nothing.
  ThreadAddresses(llvm::Function& kernel, const std::optional<Dim3>& block);

  // Its pointer must not be null.
  ThreadAccess locate(const Access& access);
  const llvm::LoopInfo& loops() const { return loops_; }

 private:
  using Constants = std::vector<llvm::Constant*>;  // one for each thread, or none when they are not known
  enum class Origin : uint8_t { Launch, ThreadIndex, Elsewhere };  // an operation has the last of its inputs'

  const Constants& constants_of(llvm::Value* value);
  Constants evaluate(llvm::Value* value);
  const llvm::BitVector& threads_in(llvm::BasicBlock* block);
  void keep_where(llvm::Value* condition, bool holds, llvm::BitVector& threads);

  const ThreadSum& sum_of(llvm::Value* value);
  std::optional<ThreadSum> decompose(llvm::Instruction& instruction);
  std::optional<ThreadSum> decompose_counter(llvm::PHINode& counter);
  ThreadSum number(uint32_t value) const;
  Origin origin_of(const llvm::Value* value);
  const llvm::DataLayout& layout() const { return dominators_.getRoot()->getDataLayout(); }

  Dim3 block_;
  bool is_block_known_;
  llvm::DominatorTree dominators_;
  llvm::LoopInfo loops_;
  Ranges ranges_;
  // Maps whose entries stay in place as they grow.
  std::map<const llvm::Value*, Constants> constants_;
  std::map<const llvm::Value*, ThreadSum> sums_;
  std::map<const llvm::Value*, Unknown> unknowns_;
  std::map<const llvm::BasicBlock*, llvm::BitVector> threads_;
  llvm::DenseMap<const llvm::Value*, Origin> origins_;
};

}  // namespace kirc

#include "compiler/analysis/differences.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

namespace kirc {
namespace {

using llvm::BasicBlock;
using llvm::Instruction;
using llvm::Value;
using Region = DivergentRegion;

llvm::Intrinsic::ID intrinsic_of(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  return call != nullptr ? call->getIntrinsicID() : llvm::Intrinsic::not_intrinsic;
}

class Search {
 public:
  explicit Search(llvm::Function& kernel) : kernel_(kernel), dominators_(kernel), post_dominators_(kernel) {}

  std::optional<Differences> run(llvm::ArrayRef<llvm::Intrinsic::ID> indices,
                                 const llvm::DenseSet<Value*>& agreed) {
    const llvm::ReversePostOrderTraversal<llvm::Function*> order(&kernel_);
    llvm::DenseSet<Value*>& values = found_.values;
    for (size_t known = SIZE_MAX; is_structured_ && known != values.size();) {
      known = values.size();
      for (BasicBlock* block : order) {
        for (Instruction& instruction : *block) {
          const bool differs =
              llvm::is_contained(indices, intrinsic_of(instruction)) ||
              llvm::isa<llvm::AllocaInst>(instruction) ||
              (instruction.mayHaveSideEffects() && !is_block_barrier(instruction)) ||
              llvm::any_of(instruction.operands(), [&](Value* operand) { return values.contains(operand); });
          if (differs && !agreed.contains(&instruction) && values.insert(&instruction).second &&
              instruction.isTerminator())
            add_region(block);
        }
      }
    }
    return is_structured_ ? std::optional(std::move(found_)) : std::nullopt;
  }

 private:
  std::optional<Region> enclose(BasicBlock* branching) const {
    for (const llvm::DomTreeNode* head = dominators_.getNode(branching); head != nullptr;
         head = head->getIDom()) {
      BasicBlock* exit = post_dominators_.getNode(branching)->getIDom()->getBlock();
      if (exit != nullptr) exit = post_dominators_.findNearestCommonDominator(exit, head->getBlock());
      if (exit == head->getBlock()) continue;  // it lies on a loop
      if (exit == nullptr) break;
      Region region{head->getBlock(), exit};
      const auto add_successors = [&](BasicBlock* block) {
        for (BasicBlock* next : llvm::successors(block)) {
          if (next != exit) region.blocks.insert(next);
        }
      };
      add_successors(region.head);
      for (size_t next = 0; next < region.blocks.size();) add_successors(region.blocks[next++]);
      const auto is_inside = [&](BasicBlock* block) {
        return block == region.head || region.blocks.contains(block);
      };
      if (!region.blocks.contains(region.head) && is_inside(branching) &&
          llvm::all_of(region.blocks,
                       [&](BasicBlock* block) { return llvm::all_of(llvm::predecessors(block), is_inside); }))
        return region;
    }
    return std::nullopt;
  }

  void add_region(BasicBlock* branching) {
    const std::optional<Region> region = enclose(branching);
    if (!region) return void(is_structured_ = false);
    std::erase_if(found_.regions, [&](const Region& inner) { return region->blocks.contains(inner.head); });
    for (const Region& other : found_.regions)
      is_structured_ &= other.head != region->head && !other.blocks.contains(region->head);
    found_.values.insert(region->head->getTerminator());
    for (BasicBlock* block : region->blocks) {
      for (Instruction& instruction : *block) found_.values.insert(&instruction);
    }
    for (llvm::PHINode& phi : region->exit->phis()) found_.values.insert(&phi);
    found_.regions.push_back(*region);
  }

  llvm::Function& kernel_;
  llvm::DominatorTree dominators_;
  llvm::PostDominatorTree post_dominators_;
  Differences found_;
  bool is_structured_ = true;
};

}  // namespace

std::optional<Differences> find_differences(llvm::Function& kernel,
                                            llvm::ArrayRef<llvm::Intrinsic::ID> indices,
                                            const llvm::DenseSet<Value*>& agreed) {
  return Search(kernel).run(indices, agreed);
}

bool is_block_barrier(const Instruction& instruction) {
  return intrinsic_of(instruction) == llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all;
}

}  // namespace kirc

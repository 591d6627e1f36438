// The interval of every integer, from the facts, the branches that lead to it, and the loops that count it.
// LLVM's own analyses each know only one of the last two.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/ConstantRange.h>

namespace llvm {
class BasicBlock;
class DominatorTree;
class Function;
class Instruction;
class Loop;
class LoopInfo;
class PHINode;
class Use;
class Value;
}  // namespace llvm

namespace kirc {

class Ranges {
 public:
  using Range = llvm::ConstantRange;

  Ranges(llvm::Function& function, const llvm::DominatorTree& dominators, const llvm::LoopInfo& loops);

  // Both take only scalar integers. The first holds wherever the value is defined.
  Range of(const llvm::Value* value) const;
  Range at(const llvm::Use& use) const;

 private:
  bool sweep(llvm::Function& function);
  void visit(llvm::BasicBlock& block);
  void leave(llvm::BasicBlock& block);
  bool settle(const llvm::Value* value, const Range& range);

  // What holds at the place that the sweep has reached.
  Range now(const llvm::Value* value) const;
  Range evaluate(const llvm::Instruction& instruction, int depth);
  Range evaluate_choice(const llvm::Instruction& instruction);
  Range reevaluate(const llvm::Value* value, int depth);
  void assume_edge(const llvm::BasicBlock& from, const llvm::BasicBlock& to);
  void assume(const llvm::Value* condition, bool holds, int depth = 0);
  void confine(const llvm::Value* value, const Range& range, int depth = 0);
  void undo_to(size_t size);

  void count_loop(const llvm::Loop& loop);

  const llvm::DominatorTree& dominators_;
  const llvm::LoopInfo& loops_;
  llvm::DenseMap<const llvm::Value*, Range> defined_;
  llvm::DenseMap<const llvm::Use*, Range> used_;  // only where it is narrower
  llvm::DenseMap<const llvm::Value*, Range> confined_;
  std::vector<std::pair<const llvm::Value*, std::optional<Range>>> undo_;
  int open_choices_ = 0;
  bool counters_changed_ = false;
};

}  // namespace kirc

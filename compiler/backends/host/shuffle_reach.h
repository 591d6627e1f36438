// Where the result of a shuffle can get to, and what counts as an effect there. guard_shuffles.cpp says why.
#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/PostDominators.h>

#include <map>
#include <optional>

namespace kirc::host {

// Empty unless it is a call.
llvm::StringRef callee_name(const llvm::Instruction& instruction);
llvm::Function* defined_callee(const llvm::Instruction& instruction);
// Its operands are the mask, the value, and two that choose the lane.
bool is_shuffle(const llvm::Instruction& instruction);
// Atomics, and calls that other threads or the user see.
bool uses_its_operands(const llvm::Instruction& instruction);
// Null unless it is a store or a copy.
llvm::Value* destination_of(llvm::Instruction& instruction);
// Null unless it is a branch with a choice.
llvm::Value* condition_of(llvm::Instruction& instruction);

enum class Memory : uint8_t { Global, Constant, Local, Parameter, SharedOrAny };
Memory memory_at(const llvm::Value* pointer);
inline bool keeps_marks(const llvm::Value* pointer) { return memory_at(pointer) >= Memory::Local; }

// What a branch decides, when it decides no effect.
struct Choice {
  llvm::BasicBlock* join;
  llvm::SmallVector<llvm::Instruction*> values;
  bool can_try_both = false;  // one way leads straight to the join, and the other only computes
};

// Which values can have a mark.
class Reach {
 public:
  explicit Reach(llvm::Module& module);

  llvm::SetVector<llvm::Value*> values;
  llvm::MapVector<llvm::Instruction*, std::optional<Choice>> branches;
  llvm::SmallPtrSet<llvm::Function*, 8> marked_results;
  bool reaches_memory = false;  // shared or local

 private:
  void add(llvm::Value* value);
  void follow(const llvm::Use& use);
  void add_loads();
  std::optional<Choice> choice_at(llvm::BasicBlock& start);

  llvm::Module& module_;
  llvm::SmallPtrSet<llvm::Function*, 8> with_effects_;
  std::map<llvm::Function*, llvm::PostDominatorTree> trees_;
};

}  // namespace kirc::host

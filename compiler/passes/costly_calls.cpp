#include "compiler/passes/costly_calls.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/LoopRotation.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

constexpr llvm::StringLiteral held_attribute = "kirc-held";

// libdevice's common functions of floats alone that have branches.
bool is_costly(const llvm::CallInst* call) {
  constexpr auto names =
      std::to_array<llvm::StringLiteral>({"sin", "cos", "tan", "pow", "sinf", "cosf", "tanf", "powf", "exp",
                                          "log", "log2", "log10", "asin", "acos", "atan2", "tanh"});
  const llvm::Function* callee = call->getCalledFunction();
  llvm::StringRef name = callee != nullptr && !callee->isDeclaration() ? callee->getName() : "";
  return name.consume_front("__nv_") && llvm::is_contained(names, name);
}

// Its loads are for LLVM to judge.
bool may_be_invariant(const llvm::Value* value, const llvm::Loop& loop, int& budget) {
  if (loop.isLoopInvariant(value)) return true;
  const auto* instruction = llvm::cast<llvm::Instruction>(value);
  --budget;
  return budget >= 0 && !llvm::isa<llvm::PHINode>(instruction) &&
         llvm::all_of(instruction->operands(),
                      [&](const llvm::Value* operand) { return may_be_invariant(operand, loop, budget); });
}

}  // namespace

void hold_costly_calls(llvm::Module& module) {
  // A function with more would look far smaller to the inliner than it is.
  constexpr size_t most_held = 16;
  for (llvm::Function& function : module) {
    std::vector<llvm::CallInst*> calls = instructions_of<llvm::CallInst>(function);
    std::erase_if(calls, std::not_fn(is_costly));
    if (calls.empty() || calls.size() > most_held || function.getName().starts_with("__")) continue;
    const llvm::LoopInfo loops{llvm::DominatorTree(function)};
    for (llvm::CallInst* call : calls) {
      if (function.use_empty() && loops.getLoopFor(call->getParent()) == nullptr) continue;
      call->addFnAttr(llvm::Attribute::get(module.getContext(), held_attribute));
      call->addFnAttr(llvm::Attribute::NoInline);
      llvm::Function& callee = *call->getCalledFunction();
      callee.setDoesNotAccessMemory();
      callee.setDoesNotThrow();
      callee.setWillReturn();
      callee.setSpeculatable();
    }
  }
}

bool hoist_costly_calls(llvm::Function& function, const PassContext& context) {
  const auto held_calls = [&] {
    std::vector<llvm::CallInst*> calls = instructions_of<llvm::CallInst>(function);
    std::erase_if(calls, [](const llvm::CallInst* call) { return !call->hasFnAttr(held_attribute); });
    return calls;
  };
  const std::vector<llvm::CallInst*> calls = held_calls();
  if (calls.empty()) return false;
  const llvm::LoopInfo& loops = context.analyses.getResult<llvm::LoopAnalysis>(function);
  if (llvm::any_of(calls, [&](const llvm::CallInst* call) {
        const llvm::Loop* loop = loops.getLoopFor(call->getParent());
        int budget = 64;
        return loop != nullptr && may_be_invariant(call, *loop, budget);
      })) {
    llvm::LoopPassManager passes;
    passes.addPass(llvm::LoopRotatePass());
    passes.addPass(llvm::LICMPass(llvm::LICMOptions()));
    llvm::createFunctionToLoopPassAdaptor(std::move(passes), /*UseMemorySSA=*/true)
        .run(function, context.analyses);
  }
  for (llvm::CallInst* call : held_calls()) {
    llvm::InlineFunctionInfo inlined;
    llvm::InlineFunction(*call, inlined);
  }
  return true;
}

}  // namespace kirc

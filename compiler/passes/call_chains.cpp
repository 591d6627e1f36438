#include "compiler/passes/call_chains.h"

#include <llvm/Analysis/InlineCost.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using llvm::Function;

// The function's only call, if it can be inlined there. Calls from the kernels that a variant has lost count
// too, since inlining decides the bits of some floats.
llvm::CallInst* only_call_of(Function& function) {
  if (function.isDeclaration() || !function.hasLocalLinkage() || !function.hasOneUse() ||
      function.hasFnAttribute(ir::shared_attribute))
    return nullptr;
  auto* call = llvm::dyn_cast<llvm::CallInst>(function.user_back());
  return call != nullptr && call->getCalledFunction() == &function && !call->isNoInline() &&
                 !call->getFunction()->hasOptNone() &&
                 llvm::AttributeFuncs::areInlineCompatible(*call->getFunction(), function) &&
                 llvm::isInlineViable(function).isSuccess()
             ? call
             : nullptr;
}

}  // namespace

void inline_long_chains(llvm::Module& module) {
  constexpr int longest_short_chain = 16;
  std::vector<Function*> callers_first;
  llvm::DenseMap<Function*, llvm::SmallVector<Function*, 2>> callees;
  for (Function& function : module) {
    llvm::CallInst* call = only_call_of(function);
    call != nullptr ? callees[call->getFunction()].push_back(&function) : callers_first.push_back(&function);
  }
  const size_t roots = callers_first.size();
  for (size_t next = 0; next < callers_first.size(); ++next)
    llvm::append_range(callers_first, callees.lookup(callers_first[next]));
  llvm::DenseMap<Function*, int> chain_below;
  for (Function* function : llvm::reverse(callers_first)) {
    int longest = 0;
    for (Function* callee : callees.lookup(function)) longest = std::max(longest, chain_below[callee] + 1);
    chain_below[function] = longest;
  }

  for (Function* function : llvm::drop_begin(callers_first, roots)) {
    // A call that could never be reached went when its caller was inlined.
    if (chain_below[function] <= longest_short_chain || function->use_empty()) continue;
    auto* call = llvm::cast<llvm::CallInst>(function->user_back());
    // Otherwise all that follows the call, which grows with each link, would be moved again and again.
    call->getParent()->splitBasicBlock(call->getNextNode());
    llvm::InlineFunctionInfo inlined;
    if (llvm::InlineFunction(*call, inlined, /*MergeAttributes=*/true).isSuccess())
      function->eraseFromParent();
  }
}

}  // namespace kirc

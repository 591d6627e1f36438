#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/passes/copy_faults.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/run_passes.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

// The vectoriser bridges gaps with masked loads, which the CPU device could not guard.
void split_masked_loads(llvm::Module& module) {
  for (llvm::IntrinsicInst* load : instructions_of<llvm::IntrinsicInst>(module)) {
    if (load->getIntrinsicID() != llvm::Intrinsic::masked_load) continue;
    const auto* mask = llvm::dyn_cast<llvm::Constant>(load->getArgOperand(1));
    const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(load->getType());
    if (mask == nullptr || type == nullptr) continue;
    llvm::IRBuilder<> builder(load);
    llvm::Value* lanes = load->getArgOperand(2);
    for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
      if (!mask->getAggregateElement(lane)->isOneValue()) continue;
      llvm::Value* address = builder.CreateConstGEP1_64(type->getElementType(), load->getArgOperand(0), lane);
      lanes = builder.CreateInsertElement(lanes, builder.CreateLoad(type->getElementType(), address), lane);
    }
    replace_instruction(load, lanes);
  }
}

// Only the backend's own pass manager has this pass.
void expand_large_copies(llvm::Module& module, const llvm::TargetMachine& machine) {
  for (llvm::Function& function : module) protect_large_copies(function);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::Pass::lookupPassInfo(llvm::StringRef("nvptx-lower-aggr-copies"))->createPass());
  passes.run(module);
}

}  // namespace

bool has_strided_arrays(const llvm::Module& module) {
  return llvm::any_of(
      module, [](const llvm::Function& function) { return function.hasFnAttribute(ir::strided_attribute); });
}

// backends/nvptx/chosen_passes.cpp makes the same choices.
Status rehearse_backend(const Unit& unit, llvm::Module& module) {
  const bool has_strides = has_strided_arrays(module);
  const PassList passes{
      "fence-wrapping-indices",
      "separate-const-offset-from-gep",
      "remove-index-fences",
      {"slsr", has_strides},
      {"gvn", has_strides},
      {"nary-reassociate", has_strides},
      "early-cse",
      {"loop-reduce", has_strides},
      {"gvn", has_strides},
      "hide-extended-indices",
      "load-store-vectorizer",
  };
  KIRC_CHECK(run_passes(unit, module, passes));
  split_masked_loads(module);
  expand_large_copies(module, *unit.machine);
  return {};
}

}  // namespace kirc

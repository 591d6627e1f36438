#include "compiler/passes/memory_spaces.h"

#include "compiler/facts/facts.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

void cast_to(ir::AddressSpace space, llvm::Argument& pointer, llvm::IRBuilder<>& builder) {
  if (pointer.getType() != builder.getPtrTy() || pointer.use_empty() || pointer.hasByValAttr()) return;
  llvm::Value* specific = builder.CreateAddrSpaceCast(&pointer, builder.getPtrTy(space));
  pointer.replaceUsesWithIf(builder.CreateAddrSpaceCast(specific, builder.getPtrTy()),
                            [&](const llvm::Use& use) { return use.getUser() != specific; });
}

void cast_stack_pointers(llvm::Function& function) {
  if (!function.hasLocalLinkage() || function.use_empty() || function.hasAddressTaken()) return;
  const std::vector<llvm::CallInst*> calls = calls_to(&function);
  llvm::IRBuilder<> builder(&function.getEntryBlock(),
                            function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (llvm::Argument& argument : function.args()) {
    if (function.hasNUses(calls.size()) && llvm::all_of(calls, [&](const llvm::CallInst* call) {
          return llvm::isa<llvm::AllocaInst>(call->getArgOperand(argument.getArgNo()));
        }))
      cast_to(ir::Local, argument, builder);
  }
}

}  // namespace

void cast_to_global_memory(llvm::Function& kernel) {
  llvm::IRBuilder<> builder(&kernel.getEntryBlock(), kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (llvm::Argument& argument : kernel.args()) cast_to(ir::Global, argument, builder);
}

void cast_to_local_memory(llvm::Module& module) { llvm::for_each(module, cast_stack_pointers); }

void align_shared_arrays(llvm::Module& module) {
  constexpr uint64_t most_static_bytes = 48 << 10;
  const auto size_of = [&](const llvm::GlobalVariable& array) {
    return module.getDataLayout().getTypeAllocSize(array.getValueType()).getFixedValue();
  };
  auto arrays = llvm::make_filter_range(module.globals(), [](const llvm::GlobalVariable& array) {
    return array.getAddressSpace() == ir::Shared && !array.isDeclaration();
  });
  uint64_t padded = 0;
  for (const llvm::GlobalVariable& array : arrays)
    padded += llvm::alignTo(size_of(array), widest_access_bytes);
  for (llvm::GlobalVariable& array : arrays) {
    if (padded <= most_static_bytes && size_of(array) % widest_access_bytes == 0)
      array.setAlignment(std::max(array.getAlign().valueOrOne(), llvm::Align(widest_access_bytes)));
  }
}

}  // namespace kirc

// What the CPU device needs of an imported module, beyond what a GPU does.
#include "compiler/import/for_host.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "compiler/import/import.h"
#include "compiler/import/steps.h"
#include "compiler/support/failure.h"
#include "compiler/support/ir_annotations.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_conversions.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

using llvm::StringRef;
using llvm::Value;

// `void (ptr text, i64 index, i64 extent)`, which kirc.numba.on_cpu calls where an index is outside its axis.
constexpr std::string_view bad_index = "__kirc_bad_index";

void call_fail(llvm::Instruction& at, FailureKind kind, Value* text, Value* value, Value* limit) {
  llvm::IRBuilder<> builder(&at);
  call_named(builder, ir::fail, builder.getVoidTy(),
             {builder.getInt32(static_cast<uint32_t>(kind)), text,
              builder.CreateSExt(value, builder.getInt64Ty()), limit});
}

void replace_runtime_call(llvm::CallInst& call, std::string_view name, bool checked) {
  llvm::IRBuilder<> builder(&call);
  const auto takes = [&](llvm::ArrayRef<llvm::Type*> types) {
    return call.getFunctionType()->params().take_front(types.size()) == types;
  };
  llvm::Type* word = builder.getInt64Ty();
  if (name == importing::synchronise_group) {
    call_named(builder, ir::grid_sync, builder.getVoidTy(), {})->setConvergent();
  } else if (name == "__assertfail" && takes({builder.getPtrTy()})) {
    call_fail(call, FailureKind::Assertion,
              define_string(*call.getModule(), string_at(call.getArgOperand(0))), builder.getInt64(0),
              builder.getInt64(0));
  } else if (name == "llvm.trap" || name == "llvm.debugtrap") {
    call_fail(call, FailureKind::Assertion, define_string(*call.getModule(), "the kernel trapped"),
              builder.getInt64(0), builder.getInt64(0));
  } else if (name == bad_index && checked && takes({builder.getPtrTy(), word, word})) {
    call_fail(call, FailureKind::Index, define_string(*call.getModule(), string_at(call.getArgOperand(0))),
              call.getArgOperand(1), call.getArgOperand(2));
  } else if (name != importing::get_group) {
    return;
  }
  replace_instruction(&call,
                      call.getType()->isVoidTy() ? nullptr : llvm::Constant::getNullValue(call.getType()));
}

void adapt(llvm::Instruction& instruction, bool checked) {
  llvm::IRBuilder<> builder(&instruction);
  llvm::Type* type = instruction.getType();
  if (llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction) && type->isIntegerTy()) {
    replace_instruction(&instruction, truncate_to_integer(builder, instruction.getOperand(0), type,
                                                          llvm::isa<llvm::FPToSIInst>(instruction)));
  } else if (auto* claim = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    // How a kernel that Numba compiled with debug=True reports an exception.
    Value* code = claim->getNewValOperand();
    if (claim->getPointerOperand()->getName().ends_with("__errcode__") && code->getType()->isIntegerTy(32))
      call_fail(instruction, FailureKind::Exception, define_string(*claim->getModule(), ""), code,
                builder.getInt64(0));
  } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
    if (const auto* ptx = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand())) {
      if (Value* plain = importing::translate_inline_ptx(*call, ptx->getAsmString()))
        replace_instruction(call, plain);
    } else if (const llvm::Function* callee = call->getCalledFunction();
               callee != nullptr && (callee->isDeclaration() || callee->getName() == StringRef(bad_index))) {
      replace_runtime_call(*call, callee->getName(), checked);
    }
  } else if (llvm::isa<llvm::OverflowingBinaryOperator>(instruction)) {
    instruction.setHasNoSignedWrap(false);  // integers wrap, so the checker has no overflow to report
  }
}

bool is_part_of_numba(const llvm::Function& function) {
  return function.getName().starts_with("_ZN5numba") || function.getName().ends_with("__exc_helper__");
}

// Inlined code without lines of its own takes that of the call, which is the user's.
void take_callers_lines(llvm::Function& function) {
  llvm::stripDebugInfo(function);
  function.removeFnAttr(llvm::Attribute::OptimizeNone);
  function.removeFnAttr(llvm::Attribute::NoInline);
  function.addFnAttr(llvm::Attribute::AlwaysInline);
}

}  // namespace

Status adapt_import_to_host(Unit& unit, bool checked) {
  llvm::Module& module = *unit.module;
  if (unit.options.backend != Backend::Nvptx) importing::define_half_shims(module, unit.target);
  llvm::removeFromUsedLists(module, [](llvm::Constant*) { return true; });
  for (llvm::Instruction* instruction : instructions_of(module)) adapt(*instruction, checked);
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(module.globals())) {
    global.removeDeadConstantUsers();
    if (global.use_empty()) {
      global.eraseFromParent();
    } else if (global.isDeclaration() && global.getAddressSpace() != ir::Shared) {
      return Error(ErrorKind::Input, cat("no module defines the variable ", quote(global.getName()),
                                         ", and the CPU device cannot link PTX or a cubin"));
    } else {
      global.setMetadata(ir::array_metadata,
                         importing::describe_array(global, global.getValueType(), module.getDataLayout()));
    }
  }
  for (llvm::AllocaInst* slot : instructions_of<llvm::AllocaInst>(module)) {
    if (!slot->isStaticAlloca()) return error_at(unit, *slot, "the CPU device has no arrays of varying size");
    if (slot->getName().starts_with("_cudapy_lmem"))
      slot->setMetadata(ir::array_metadata,
                        importing::describe_array(*slot, slot->getAllocatedType(), module.getDataLayout()));
  }
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel) continue;
    function.setLinkage(llvm::Function::InternalLinkage);
    if (is_part_of_numba(function)) take_callers_lines(function);
  }
  return {};
}

}  // namespace kirc

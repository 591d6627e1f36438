#include "compiler/passes/match_calls.h"

#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

using llvm::Value;

// What a register of one type holds when it is read as the other; null when there is no such reading.
Value* reinterpret(llvm::IRBuilder<>& builder, Value* value, llvm::Type* type) {
  llvm::Type* given = value->getType();
  if (given == type) return value;
  if (given->isIntegerTy() && type->isIntegerTy()) return builder.CreateZExtOrTrunc(value, type);
  if (given->isPointerTy() && type->isPointerTy()) return builder.CreateAddrSpaceCast(value, type);
  return llvm::CastInst::isBitOrNoopPointerCastable(given, type, builder.GetInsertBlock()->getDataLayout())
             ? builder.CreateBitOrPointerCast(value, type)
             : nullptr;
}

// One module may declare what another defines with other types.
Status match_callee(const Unit& unit, llvm::CallInst& call, llvm::Function& callee) {
  const auto mismatch = [&] {
    std::string types;
    llvm::raw_string_ostream(types) << " is " << *callee.getFunctionType() << ", and is called as "
                                    << *call.getFunctionType();
    return error_at(unit, call, quote(callee.getName()) + types);
  };
  if (call.arg_size() != callee.arg_size()) return mismatch();
  llvm::IRBuilder<> builder(&call);
  llvm::SmallVector<Value*> arguments;
  for (const auto& [argument, parameter] : llvm::zip_equal(call.args(), callee.args()))
    arguments.push_back(reinterpret(builder, argument, parameter.getType()));
  if (llvm::is_contained(arguments, nullptr)) return mismatch();
  Value* result = builder.CreateCall(&callee, arguments);
  if (!call.use_empty()) {  // to Numba, a function with no result returns a pointer, which stands for None
    result = result->getType()->isVoidTy() ? llvm::Constant::getNullValue(call.getType())
                                           : reinterpret(builder, result, call.getType());
    if (result == nullptr) return mismatch();
  }
  replace_instruction(&call, call.use_empty() ? nullptr : result);
  return {};
}

}  // namespace

Status match_calls(Unit& unit) {
  for (llvm::Function& callee : *unit.module) {
    for (llvm::CallInst* call : calls_to(&callee)) {
      if (callee.getCallingConv() == llvm::CallingConv::PTX_Kernel)
        return error_at(unit, *call, cat(quote(callee.getName()), " is a kernel, and cannot be called"));
      if (call->getFunctionType() != callee.getFunctionType()) KIRC_CHECK(match_callee(unit, *call, callee));
    }
  }
  return {};
}

Status redeclare(const Unit& unit, llvm::Function& declared, llvm::FunctionType* type) {
  llvm::Function* exact = llvm::Function::Create(type, declared.getLinkage(), "", declared.getParent());
  exact->takeName(&declared);
  declared.replaceAllUsesWith(exact);
  declared.eraseFromParent();
  for (llvm::CallInst* call : calls_to(exact)) KIRC_CHECK(match_callee(unit, *call, *exact));
  return {};
}

}  // namespace kirc

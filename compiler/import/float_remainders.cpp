// Both backends compute `a - trunc(a / b) * b`, which is wrong whenever the quotient was rounded.
#include "compiler/import/float_remainders.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/MDBuilder.h>

#include <cmath>

#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"

namespace kirc::importing {
namespace {

namespace id = llvm::Intrinsic;
using llvm::BasicBlock;
using llvm::Value;

// Long division in base 2, which leaves `a` modulo `limit`. Each subtraction is exact, since its operands are
// within a factor of 2. It is skipped unless `a` is finite and at least `limit`, which is rare.
Value* reduce_below(llvm::IRBuilder<>& builder, Value* a, Value* limit) {
  llvm::Type* type = a->getType();
  const auto number = [&](double value) { return llvm::ConstantFP::get(type, value); };
  BasicBlock* entry = builder.GetInsertBlock();
  const auto new_block = [&] { return BasicBlock::Create(builder.getContext(), "", entry->getParent()); };
  BasicBlock* large = new_block();
  BasicBlock* up = new_block();
  BasicBlock* down = new_block();
  BasicBlock* done = new_block();
  builder.CreateCondBr(builder.CreateFCmpOGE(a, limit), large, done,
                       llvm::MDBuilder(builder.getContext()).createUnlikelyBranchWeights());

  builder.SetInsertPoint(large);
  Value* is_finite = builder.CreateFCmpOLT(a, llvm::ConstantFP::getInfinity(type));
  builder.CreateCondBr(builder.CreateAnd(is_finite, builder.CreateFCmpOGT(limit, number(0))), up, done);

  builder.SetInsertPoint(up);
  llvm::PHINode* top = builder.CreatePHI(type, 2);
  Value* doubled = builder.CreateFMul(top, number(2));
  builder.CreateCondBr(builder.CreateFCmpOLE(doubled, a), up, down);
  top->addIncoming(limit, large);
  top->addIncoming(doubled, up);

  builder.SetInsertPoint(down);
  llvm::PHINode* step = builder.CreatePHI(type, 2);
  llvm::PHINode* rest = builder.CreatePHI(type, 2);
  Value* fits = builder.CreateFCmpOGE(rest, step);
  Value* less = builder.CreateSelect(fits, builder.CreateFSub(rest, step), rest);
  Value* halved = builder.CreateFMul(step, number(0.5));
  builder.CreateCondBr(builder.CreateFCmpOGE(less, limit), down, done);
  step->addIncoming(top, up);
  step->addIncoming(halved, down);
  rest->addIncoming(a, up);
  rest->addIncoming(less, down);

  builder.SetInsertPoint(done);
  llvm::PHINode* reduced = builder.CreatePHI(type, 3);
  reduced->addIncoming(a, entry);
  reduced->addIncoming(a, large);
  reduced->addIncoming(less, down);
  return reduced;
}

void define_remainder(llvm::Function& function) {
  llvm::IRBuilder<> builder(BasicBlock::Create(function.getContext(), "", &function));
  llvm::Type* type = function.getReturnType();
  Value* dividend = builder.CreateUnaryIntrinsic(id::fabs, function.getArg(0));
  Value* b = builder.CreateUnaryIntrinsic(id::fabs, function.getArg(1));
  // Up to this quotient the type holds every integer. So the rounded one is right or 1 too large, and either
  // way the fma is exact.
  Value* most = llvm::ConstantFP::get(type, std::ldexp(1, type->getFPMantissaWidth()));
  Value* a = reduce_below(builder, dividend, builder.CreateFMul(b, most));
  // As an intrinsic, the division stays exact under -prec-div=0.
  Value* ratio =
      type->isFloatTy() ? builder.CreateIntrinsic(type, id::nvvm_div_rn_f, {a, b}) : builder.CreateFDiv(a, b);
  Value* rest = builder.CreateFMA(builder.CreateFNeg(builder.CreateUnaryIntrinsic(id::floor, ratio)), b, a);
  Value* is_negative = builder.CreateFCmpOLT(rest, llvm::ConstantFP::getZero(type));
  rest = builder.CreateSelect(is_negative, builder.CreateFAdd(rest, b), rest);
  // `a < b` keeps an infinite divisor from giving NaN.
  rest = builder.CreateSelect(builder.CreateFCmpOLT(a, b), a, rest);
  builder.CreateRet(builder.CreateCopySign(rest, function.getArg(0)));
}

Value* remainder_of(llvm::IRBuilder<>& builder, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  if (const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) {
    Value* result = llvm::PoisonValue::get(type);
    for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
      Value* dividend = builder.CreateExtractElement(a, lane);
      Value* rest = remainder_of(builder, dividend, builder.CreateExtractElement(b, lane));
      result = builder.CreateInsertElement(result, rest, lane);
    }
    return result;
  }
  if (type->is16bitFPTy()) {  // the remainder fits the operands' type, so nothing is rounded
    Value* wide = builder.CreateFPExt(a, builder.getFloatTy());
    return builder.CreateFPTrunc(remainder_of(builder, wide, builder.CreateFPExt(b, wide->getType())), type);
  }
  llvm::CallInst* call =
      call_named(builder, cat("kirc.remainder.f", type->getScalarSizeInBits()), type, {a, b});
  if (llvm::Function* function = call->getCalledFunction();
      function != nullptr && function->isDeclaration()) {
    function->setLinkage(llvm::Function::InternalLinkage);
    function->addFnAttr(ir::library_attribute);
    define_remainder(*function);
  }
  return call;
}

}  // namespace

void expand_remainder(llvm::Instruction& remainder) {
  llvm::IRBuilder<> builder(&remainder);
  replace_instruction(&remainder, remainder_of(builder, remainder.getOperand(0), remainder.getOperand(1)));
}

}  // namespace kirc::importing

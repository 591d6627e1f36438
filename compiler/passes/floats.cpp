// The choices that decide a float's bits: fusion, approximation, and what fast-math flags would allow.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/passes/passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

namespace id = llvm::Intrinsic;
using llvm::Instruction;
using llvm::Value;

bool is_sum(const Value* value) {
  const auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(value);
  return operation != nullptr &&
         (operation->getOpcode() == Instruction::FAdd || operation->getOpcode() == Instruction::FSub);
}

llvm::BinaryOperator* as_product(Value* value) {
  auto* product = llvm::dyn_cast<llvm::BinaryOperator>(value);
  return product != nullptr && product->getOpcode() == Instruction::FMul ? product : nullptr;
}

// Which operand of the sum is fused with it. A product that goes away is the better one.
std::optional<unsigned> side_to_fuse(const Instruction& sum, Products products) {
  constexpr unsigned most_sums = 8;
  for (const unsigned side : {0, 1}) {
    if (const auto* product = as_product(sum.getOperand(side)); product != nullptr && product->hasOneUse())
      return side;
  }
  for (const unsigned side : {0, 1}) {
    const auto* product = as_product(sum.getOperand(side));
    if (products == Products::OnlySummed && product != nullptr && !product->hasNUsesOrMore(most_sums + 1) &&
        llvm::all_of(product->users(), is_sum))
      return side;
  }
  return std::nullopt;
}

// The same bits, by a way that neither LLVM nor ptxas can follow.
void hide(llvm::Use& operand) {
  llvm::IRBuilder<> builder(llvm::cast<Instruction>(operand.getUser()));
  llvm::Type* bits = builder.getIntNTy(operand->getType()->getPrimitiveSizeInBits());
  Value* bytes = builder.CreateIntrinsic(builder.getInt32Ty(), id::nvvm_read_ptx_sreg_dynamic_smem_size, {});
  Value* zero = builder.CreateZExtOrTrunc(builder.CreateLShr(bytes, 31), bits);
  operand.set(builder.CreateBitCast(builder.CreateXor(zero, builder.CreateBitCast(operand.get(), bits)),
                                    operand->getType()));
}

bool is_approximate(const llvm::CallInst& call) {
  if (const auto* ptx = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand()))
    return ptx->getAsmString().contains(".approx");
  const llvm::StringRef name = call.getCalledOperand()->getName();
  return name.starts_with("llvm.nvvm.") && (name.contains(".approx") || name.contains(".div.full"));
}

Value* approximate_division(Instruction& division, bool flushes) {
  llvm::IRBuilder<> builder(&division);
  llvm::Type* type = division.getType();
  Value* dividend = division.getOperand(0);
  Value* divisor = division.getOperand(1);
  if (const auto* known = llvm::dyn_cast<llvm::ConstantFP>(divisor)) {
    llvm::APFloat inverse(1.0F);
    inverse.divide(known->getValueAPF(), llvm::APFloat::rmNearestTiesToEven);
    if (inverse.isNormal()) return builder.CreateFMul(dividend, llvm::ConstantFP::get(type, inverse));
  }
  if (const auto* known = llvm::dyn_cast<llvm::ConstantFP>(dividend);
      flushes && known != nullptr && known->isExactlyValue(1))
    return builder.CreateIntrinsic(type, id::nvvm_rcp_approx_ftz_f, {divisor});
  const auto choice = division.hasApproxFunc() ? std::pair(id::nvvm_div_approx_ftz_f, id::nvvm_div_approx_f)
                                               : std::pair(id::nvvm_div_full_ftz, id::nvvm_div_full);
  return builder.CreateIntrinsic(type, flushes ? choice.first : choice.second, {dividend, divisor});
}

// As an intrinsic, which LLVM leaves alone even when its operands turn out to be constants.
Value* fixed_form(Instruction& operation, const Unit& unit) {
  const CompileOptions& options = unit.options;
  const bool flushes = options.fastmath || options.flush_subnormals;
  llvm::IRBuilder<> builder(&operation);
  llvm::Type* type = operation.getType();
  if (operation.getOpcode() == Instruction::FDiv &&
      (options.approximate_division || operation.hasApproxFunc()))
    return approximate_division(operation, flushes);
  // To libNVVM, llvm.sqrt is exact under any option.
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&operation);
      call != nullptr && call->getIntrinsicID() == id::sqrt &&
      (call->hasApproxFunc() || (options.approximate_sqrt && !unit.is_imported)))
    return builder.CreateIntrinsic(type, flushes ? id::nvvm_sqrt_approx_ftz_f : id::nvvm_sqrt_approx_f,
                                   {call->getArgOperand(0)});
  // LLVM would drop a product with 1, and with it the flush.
  if (operation.getOpcode() == Instruction::FMul && flushes &&
      llvm::none_of(operation.operands(), llvm::IsaPred<llvm::Constant>))
    return builder.CreateIntrinsic(type, id::nvvm_mul_rn_ftz_f,
                                   {operation.getOperand(0), operation.getOperand(1)});
  return nullptr;
}

}  // namespace

void fuse_multiply_add(llvm::Module& module, Products products) {
  for (llvm::ExtractElementInst* lane : instructions_of<llvm::ExtractElementInst>(module)) {
    if (lane->use_empty()) lane->eraseFromParent();
  }
  std::vector<llvm::BinaryOperator*> sums = instructions_of<llvm::BinaryOperator>(module);
  std::erase_if(sums, std::not_fn(is_sum));
  for (llvm::BinaryOperator* sum : sums) {
    // As in squaring a complex number. As a product, it can be fused with the next sum.
    if (products == Products::OnlySummed && sum->getOpcode() == Instruction::FAdd &&
        sum->getOperand(0) == sum->getOperand(1) && sum->hasOneUse() && is_sum(sum->user_back())) {
      llvm::IRBuilder<> builder(sum);
      replace_instruction(sum,
                          builder.CreateFMul(sum->getOperand(0), llvm::ConstantFP::get(sum->getType(), 2)));
      continue;
    }
    const std::optional<unsigned> side = side_to_fuse(*sum, products);
    if (!side) continue;
    llvm::BinaryOperator* product = as_product(sum->getOperand(*side));
    llvm::IRBuilder<> builder(sum);
    Value* factor = product->getOperand(0);
    Value* addend = sum->getOperand(1 - *side);
    if (sum->getOpcode() == Instruction::FSub) {
      Value*& negated = *side == 0 ? addend : factor;
      negated = builder.CreateFNeg(negated);
    }
    replace_instruction(sum, builder.CreateFMA(factor, product->getOperand(1), addend));
    if (product->use_empty()) product->eraseFromParent();
  }
}

void hide_approximated_constants(llvm::Module& module) {
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(module)) {
    if (call->arg_size() == 0 || !is_approximate(*call)) continue;
    llvm::Use& last = call->getArgOperandUse(call->arg_size() - 1);  // a dividend is only scaled
    if (llvm::isa<llvm::ConstantFP>(last.get())) hide(last);
  }
}

void settle_floats(const Unit& unit, llvm::Module& module) {
  if (unit.is_imported && unit.options.fuse_multiply_add) fuse_multiply_add(module, Products::OnlySummed);
  for (Instruction* operation : instructions_of(module)) {
    if (!llvm::isa<llvm::FPMathOperator>(operation)) continue;
    if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(operation);
        call != nullptr && call->getIntrinsicID() == id::tanh) {
      hide(call->getArgOperandUse(
          0));  // the approximate one has no intrinsic of its own, so LLVM would work it out
    } else if (Value* fixed = operation->getType()->isFloatTy() ? fixed_form(*operation, unit) : nullptr) {
      replace_instruction(operation, fixed);
    } else {
      operation->copyFastMathFlags(
          llvm::FastMathFlags());  // they have had their say, on the code of every launch
    }
  }
}

}  // namespace kirc

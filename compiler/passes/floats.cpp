// The choices that decide a float's bits: fusion, approximation, and what fast-math flags would allow.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/passes/passes.h"
#include "compiler/support/ir_conversions.h"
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

// LLVM would drop a product with 1, a sum with 0 or a trip through f64, and with it the flush of subnormals.
Value* flushing_form(Instruction& operation) {
  if (llvm::any_of(operation.operands(), llvm::IsaPred<llvm::Constant>)) return nullptr;
  llvm::IRBuilder<> builder(&operation);
  const auto call = [&](id::ID intrinsic, Value* last) {
    return builder.CreateIntrinsic(operation.getType(), intrinsic, {operation.getOperand(0), last});
  };
  switch (operation.getOpcode()) {
    case Instruction::FMul: return call(id::nvvm_mul_rn_ftz_f, operation.getOperand(1));
    case Instruction::FAdd: return call(id::nvvm_add_rn_ftz_f, operation.getOperand(1));
    case Instruction::FSub: return call(id::nvvm_add_rn_ftz_f, builder.CreateFNeg(operation.getOperand(1)));
    case Instruction::FDiv: return call(id::nvvm_div_rn_ftz_f, operation.getOperand(1));
    case Instruction::FPTrunc:
      return builder.CreateIntrinsic(operation.getType(), id::nvvm_d2f_rn_ftz, {operation.getOperand(0)});
    default: return nullptr;
  }
}

// As an intrinsic, which LLVM leaves alone even when its operands turn out to be constants.
Value* fixed_form(Instruction& operation, const Arithmetic& arithmetic) {
  const bool flushes = arithmetic.flush_subnormals;
  llvm::IRBuilder<> builder(&operation);
  llvm::Type* type = operation.getType();
  if (operation.getOpcode() == Instruction::FDiv &&
      (arithmetic.approximate_division || operation.hasApproxFunc()))
    return approximate_division(operation, flushes);
  // To libNVVM, llvm.sqrt is exact under any option, so the lowering marks those of KIR.
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&operation);
      call != nullptr && call->getIntrinsicID() == id::sqrt && call->hasApproxFunc())
    return builder.CreateIntrinsic(type, flushes ? id::nvvm_sqrt_approx_ftz_f : id::nvvm_sqrt_approx_f,
                                   {call->getArgOperand(0)});
  return flushes ? flushing_form(operation) : nullptr;
}

// Whether it could be a constant on some path, were ptxas to unroll or peel every loop.
bool may_become_known(const Value* value, llvm::DenseMap<const Value*, bool>& answers, int depth = 0) {
  constexpr int max_depth = 64;
  const auto* made = llvm::dyn_cast<Instruction>(value);
  if (made == nullptr) return !llvm::isa<llvm::Argument>(value);
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(made);
      llvm::isa<llvm::LoadInst>(made) || (call != nullptr && call->arg_size() == 0) || made->isAtomic())
    return false;
  if (depth > max_depth) return true;
  if (const auto [found, is_new] = answers.try_emplace(value, true); !is_new) return found->second;
  const auto is_known = [&](const Value* operand) { return may_become_known(operand, answers, depth + 1); };
  const bool chooses = llvm::isa<llvm::PHINode, llvm::SelectInst>(made);
  const bool answer =
      chooses ? llvm::any_of(made->operands(), is_known) : llvm::all_of(made->operands(), is_known);
  return answers[value] = answer;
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
  llvm::DenseMap<const Value*, bool> answers;
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(module)) {
    if (call->arg_size() == 0 || !is_approximate(*call)) continue;
    llvm::Use& last = call->getArgOperandUse(call->arg_size() - 1);  // a dividend is only scaled
    if (last->getType()->isFloatingPointTy() && may_become_known(last.get(), answers)) hide(last);
  }
}

void saturate_conversions(llvm::Module& module) {
  for (llvm::CastInst* cast : instructions_of<llvm::CastInst>(module)) {
    if (!llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(cast) || !cast->getType()->isIntegerTy()) continue;
    llvm::IRBuilder<> builder(cast);
    replace_instruction(cast, truncate_in_one_step(builder, cast->getOperand(0), cast->getType(),
                                                   llvm::isa<llvm::FPToSIInst>(cast)));
  }
}

void settle_floats(const Unit& unit, llvm::Module& module) {
  if (unit.arithmetic.fusion == Fusion::AfterInlining) fuse_multiply_add(module, Products::OnlySummed);
  for (Instruction* operation : instructions_of(module)) {
    if (!llvm::isa<llvm::FPMathOperator>(operation)) continue;
    if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(operation);
        call != nullptr && call->getIntrinsicID() == id::tanh) {
      // The approximate one has no intrinsic of its own, so LLVM would work it out.
      hide(call->getArgOperandUse(0));
    } else if (Value* fixed =
                   operation->getType()->isFloatTy() ? fixed_form(*operation, unit.arithmetic) : nullptr) {
      replace_instruction(operation, fixed);
    } else {
      // They have had their say, on the code of every launch.
      operation->copyFastMathFlags(llvm::FastMathFlags());
    }
  }
}

}  // namespace kirc

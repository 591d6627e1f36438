// For a conversion between i128 and a float, LLVM calls a library that a GPU does not have.
#include "compiler/import/steps.h"

namespace kirc::importing {
namespace {

namespace id = llvm::Intrinsic;
using llvm::Value;

// Its top 64 bits round as the whole would, if the last of them says whether any lower one is set.
Value* to_float(llvm::IRBuilder<>& builder, Value* integer, llvm::Type* type, bool is_signed) {
  llvm::Type* word = builder.getInt64Ty();
  Value* is_negative = is_signed ? builder.CreateIsNeg(integer) : builder.getFalse();
  Value* size = builder.CreateSelect(is_negative, builder.CreateNeg(integer), integer);
  Value* high = builder.CreateTrunc(builder.CreateLShr(size, 64), word);
  Value* shift = builder.CreateSub(builder.getInt64(64),
                                   builder.CreateBinaryIntrinsic(id::ctlz, high, builder.getFalse()));
  Value* wide_shift = builder.CreateZExt(shift, size->getType());
  Value* top = builder.CreateLShr(size, wide_shift);
  Value* is_inexact = builder.CreateICmpNE(builder.CreateShl(top, wide_shift), size);
  top = builder.CreateOr(builder.CreateTrunc(top, word), builder.CreateZExt(is_inexact, word));
  Value* scale = builder.CreateBitCast(
      builder.CreateShl(builder.CreateAdd(shift, builder.getInt64(1023)), 52), builder.getDoubleTy());
  Value* real = builder.CreateFMul(builder.CreateUIToFP(top, type), builder.CreateFPTrunc(scale, type));
  return builder.CreateSelect(is_negative, builder.CreateFNeg(real), real);
}

// Each step is exact.
Value* to_integer(llvm::IRBuilder<>& builder, Value* real, llvm::Type* type) {
  llvm::Type* wide = builder.getDoubleTy();
  const auto times = [&](Value* value, double factor) {
    return builder.CreateFMul(value, llvm::ConstantFP::get(wide, factor));
  };
  const auto whole = [&](Value* value) {
    return builder.CreateIntrinsic(builder.getInt64Ty(), id::fptoui_sat, {value});
  };
  real = builder.CreateFPExt(real, wide);
  Value* size = builder.CreateUnaryIntrinsic(id::fabs, real);
  Value* high = whole(times(size, 0x1p-64));
  Value* low = builder.CreateZExt(
      whole(builder.CreateFSub(size, times(builder.CreateUIToFP(high, wide), 0x1p64))), type);
  Value* integer = builder.CreateOr(builder.CreateShl(builder.CreateZExt(high, type), 64), low);
  return builder.CreateSelect(builder.CreateFCmpOLT(real, llvm::ConstantFP::getZero(wide)),
                              builder.CreateNeg(integer), integer);
}

bool is_f32_or_f64(const llvm::Type* type) { return type->isFloatTy() || type->isDoubleTy(); }

}  // namespace

void expand_wide_conversions(llvm::Module& module) {
  for (llvm::CastInst* cast : instructions_of<llvm::CastInst>(module)) {
    llvm::IRBuilder<> builder(cast);
    if (cast->getSrcTy()->isIntegerTy(128) && is_f32_or_f64(cast->getDestTy())) {
      replace_instruction(
          cast, to_float(builder, cast->getOperand(0), cast->getDestTy(), llvm::isa<llvm::SIToFPInst>(cast)));
    } else if (cast->getDestTy()->isIntegerTy(128) && is_f32_or_f64(cast->getSrcTy())) {
      replace_instruction(cast, to_integer(builder, cast->getOperand(0), cast->getDestTy()));
    }
  }
}

}  // namespace kirc::importing

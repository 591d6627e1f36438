#include "compiler/support/ir_conversions.h"

namespace kirc {

llvm::Value* truncate_to_integer(llvm::IRBuilderBase& builder, llvm::Value* real, llvm::Type* type,
                                 bool is_signed) {
  if (real->getType()->is16bitFPTy()) real = builder.CreateFPExt(real, builder.getFloatTy());
  llvm::Value* whole = builder.CreateIntrinsic(
      type, is_signed ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat, {real});
  if (real->getType()->isFloatTy() && !type->isIntegerTy(64)) return whole;
  return builder.CreateSelect(
      builder.CreateFCmpUNO(real, real),
      llvm::ConstantInt::get(type, llvm::APInt::getSignMask(type->getScalarSizeInBits())), whole);
}

}  // namespace kirc

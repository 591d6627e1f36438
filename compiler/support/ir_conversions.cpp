#include "compiler/support/ir_conversions.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <array>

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

llvm::Value* truncate_in_one_step(llvm::IRBuilderBase& builder, llvm::Value* real, llvm::Type* type,
                                  bool is_signed) {
  namespace id = llvm::Intrinsic;
  constexpr std::array intrinsics{id::nvvm_f2ui_rz, id::nvvm_f2i_rz, id::nvvm_f2ull_rz, id::nvvm_f2ll_rz,
                                  id::nvvm_d2ui_rz, id::nvvm_d2i_rz, id::nvvm_d2ull_rz, id::nvvm_d2ll_rz};
  if (!type->isIntegerTy(32) && !type->isIntegerTy(64))
    return truncate_to_integer(builder, real, type, is_signed);
  if (real->getType()->is16bitFPTy()) real = builder.CreateFPExt(real, builder.getFloatTy());
  const size_t which =
      (real->getType()->isDoubleTy() ? 4 : 0) + (type->isIntegerTy(64) ? 2 : 0) + (is_signed ? 1 : 0);
  return builder.CreateIntrinsic(type, intrinsics[which], {real});
}

// The nearest value is the answer or its neighbour, and neighbours differ by one in their bits.
llvm::Value* narrow_float(llvm::IRBuilderBase& builder, llvm::Value* real, llvm::Type* type,
                          llvm::RoundingMode mode) {
  llvm::Value* nearest = builder.CreateFPTrunc(real, type);
  if (mode == llvm::RoundingMode::NearestTiesToEven) return nearest;
  llvm::Value* bits = builder.CreateBitCast(nearest, builder.getIntNTy(type->getScalarSizeInBits()));
  llvm::Value* outwards = mode == llvm::RoundingMode::TowardZero       ? builder.getFalse()
                          : mode == llvm::RoundingMode::TowardNegative ? builder.CreateIsNeg(bits)
                                                                       : builder.CreateIsNotNeg(bits);
  llvm::Value* size =
      builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, builder.CreateFPExt(nearest, real->getType()));
  llvm::Value* exact = builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, real);
  llvm::Value* up = builder.CreateZExt(builder.CreateFCmpOLT(size, exact), bits->getType());
  llvm::Value* down = builder.CreateSExt(builder.CreateFCmpOGT(size, exact), bits->getType());
  return builder.CreateBitCast(builder.CreateAdd(bits, builder.CreateSelect(outwards, up, down)), type);
}

}  // namespace kirc

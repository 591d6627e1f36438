#pragma once

#include <llvm/IR/IRBuilder.h>

namespace kirc {

// PTX's cvt.rzi. It saturates. NaN gives 0, or the sign bit when either side has 64 bits.
llvm::Value* truncate_to_integer(llvm::IRBuilderBase& builder, llvm::Value* real, llvm::Type* type,
                                 bool is_signed);

// The same value, through NVVM's intrinsic where there is one.
llvm::Value* truncate_in_one_step(llvm::IRBuilderBase& builder, llvm::Value* real, llvm::Type* type,
                                  bool is_signed);

// To a narrower float, in any of the four directions.
llvm::Value* narrow_float(llvm::IRBuilderBase& builder, llvm::Value* real, llvm::Type* type,
                          llvm::RoundingMode mode);

}  // namespace kirc

// PTX's arithmetic as ordinary IR. Each function returns null for what it does not know.
#pragma once

#include "compiler/support/ir_helpers.h"

namespace kirc::host {

// For a call of an intrinsic or of inline PTX.
llvm::Value* emulate_arithmetic(llvm::IRBuilder<>& builder, llvm::CallInst& call);

// `name` has its modifiers, as in "add.rz.ftz.f".
llvm::Value* emulate_instruction(llvm::IRBuilder<>& builder, llvm::StringRef name, llvm::Type* type,
                                 llvm::ArrayRef<llvm::Value*> operands);

// `name` is the whole of it, as in "cvt.rzi.s32.f64". `result` is the type of its register, or null for any.
llvm::Value* emulate_cvt(llvm::IRBuilder<>& builder, llvm::StringRef name, llvm::Type* result,
                         llvm::Value* operand);

// For the short, straight runs of instructions that libdevice writes inline.
llvm::Value* emulate_inline_ptx(llvm::IRBuilder<>& builder, llvm::CallInst& call);

}  // namespace kirc::host

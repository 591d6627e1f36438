// Numba's inline PTX as plain IR, which the CPU device can run.
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/import/for_host.h"
#include "compiler/support/ir_conversions.h"

namespace kirc::importing {
namespace {

namespace id = llvm::Intrinsic;
using llvm::StringRef;
using llvm::Value;

// Numba's conversions to and from f16, which it holds in an i16: "rni.s32.f16" and the like.
Value* convert_half(llvm::IRBuilder<>& builder, StringRef form, Value* value, llvm::Type* type) {
  if (form.consume_front("rn.f16.") && type->isIntegerTy(16)) {
    if (value->getType()->isIntegerTy()) {
      value = form.starts_with('s') ? builder.CreateSIToFP(value, builder.getFloatTy())
                                    : builder.CreateUIToFP(value, builder.getFloatTy());
    }
    return builder.CreateBitCast(builder.CreateFPTrunc(value, builder.getHalfTy()), type);
  }
  if (!form.consume_back(".f16") || !value->getType()->isIntegerTy(16)) return nullptr;
  value = builder.CreateFPExt(builder.CreateBitCast(value, builder.getHalfTy()), builder.getFloatTy());
  if (form == "f32" || form == "f64")
    return type->isFloatingPointTy() ? builder.CreateFPExt(value, type) : nullptr;
  if (!form.consume_front("rni.") || !type->isIntegerTy()) return nullptr;
  return truncate_to_integer(builder, builder.CreateUnaryIntrinsic(id::roundeven, value), type,
                             form.starts_with('s'));
}

}  // namespace

Value* translate_inline_ptx(llvm::CallInst& call, StringRef text) {
  llvm::IRBuilder<> builder(&call);
  llvm::Type* type = call.getType();
  const llvm::SmallVector<Value*> operands(call.args());
  if (operands.empty() && type->isIntegerTy(32)) {
    if (text == "activemask.b32 $0;") return builder.CreateIntrinsic(type, id::nvvm_activemask, {});
    if (text == "mov.u32 $0, %lanemask_lt;")
      return builder.CreateIntrinsic(type, id::nvvm_read_ptx_sreg_lanemask_lt, {});
    if (text == "mov.u32 $0, %dynamic_smem_size;")
      return builder.CreateIntrinsic(type, id::nvvm_read_ptx_sreg_dynamic_smem_size, {});
  }
  if (text == "nanosleep.u32 $0;" && type->isVoidTy()) return &call;
  if (operands.empty()) return nullptr;
  if (text == "tanh.approx.f32 $0, $1;" && type->isFloatTy() && operands[0]->getType() == type)
    return builder.CreateUnaryIntrinsic(id::tanh, operands[0]);
  auto [opcode, rest] = text.split(' ');
  if (opcode.consume_front("cvt.") && rest == "$0, $1;")
    return convert_half(builder, opcode, operands[0], type);
  unsigned bits = 0;
  if (!operands[0]->getType()->isPointerTy() || opcode.rsplit(".b").second.getAsInteger(10, bits))
    return nullptr;
  if (opcode.starts_with("ld.global.") && rest == "$0, [$1];" && type->getPrimitiveSizeInBits() == bits)
    return builder.CreateLoad(type, operands[0]);
  if (opcode.starts_with("st.global.") && rest == "[$0], $1;" && operands.size() == 2 && type->isVoidTy()) {
    if (operands[1]->getType()->getPrimitiveSizeInBits() == bits)
      return builder.CreateStore(operands[1], operands[0]);
    if (operands[1]->getType()->isIntegerTy(32) && bits == 8)
      return builder.CreateStore(builder.CreateTrunc(operands[1], builder.getInt8Ty()), operands[0]);
  }
  return nullptr;
}

}  // namespace kirc::importing

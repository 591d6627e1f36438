// Numba's inline PTX as plain IR, which the CPU device can run.
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/emulation/emulate.h"
#include "compiler/import/for_host.h"

namespace kirc::importing {
namespace {

namespace id = llvm::Intrinsic;
using llvm::StringRef;
using llvm::Value;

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
  if ((opcode == "tanh.approx.f16" || opcode == "tanh.approx.bf16") && rest == "$0, $1;" &&
      type->isIntegerTy(16) && operands[0]->getType() == type) {
    llvm::Type* real = opcode.ends_with(".f16") ? builder.getHalfTy() : builder.getBFloatTy();
    Value* wide = builder.CreateFPExt(builder.CreateBitCast(operands[0], real), builder.getFloatTy());
    return builder.CreateBitCast(builder.CreateFPTrunc(builder.CreateUnaryIntrinsic(id::tanh, wide), real),
                                 type);
  }
  if (opcode.starts_with("cvt.") && rest == "$0, $1;")
    return host::emulate_cvt(builder, opcode, type, operands[0]);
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

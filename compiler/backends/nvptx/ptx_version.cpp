// LLVM ends the process on an instruction that the PTX version or the target lacks, so look first.
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>

#include "compiler/backends/nvptx/nvptx.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

struct Need {
  std::string_view part;  // of an intrinsic's name or of inline PTX
  int ptx;
};

// Only what is newer than the oldest target that has it.
constexpr auto needs = std::to_array<Need>({
    {"dynamic_smem_size", 41},
    {"shfl.sync", 60},
    {"vote.sync", 60},
    {"vote.all.sync", 60},
    {"vote.any.sync", 60},
    {"vote.uni.sync", 60},
    {"vote.ballot.sync", 60},
    {"bar.warp.sync", 60},
    {"barrier.sync", 60},
    {"activemask", 62},
    {"nanosleep", 63},
    {"ldmatrix", 65},
    {"m16n8k8", 65},
    {"tanh", 70},
    {"ex2.approx.f16", 70},
    {"L2::", 74},
    {"L1::", 74},
    {"createpolicy", 74},
    {"szext", 76},
    {"bmsk", 76},
    {"movmatrix", 78},
    {"shared::cta", 78},
    {"cp.async.bulk", 80},
    {"elect.sync", 80},
    {"fence.proxy.async", 80},
    {"expect_tx", 80},
    {"multimem", 81},
    {"st.async", 81},
    {".b128", 83},
});

constexpr int ptx_for_f16_atomics = 63;
constexpr int ptx_for_dynamic_stack = 73;
constexpr int ptx_for_debug_sections = 75;
constexpr int ptx_for_large_parameters = 81;
constexpr int ptx_for_128_bit_atomics = 84;  // with the scope of the system
constexpr int sm_for_large_parameters = 70;
constexpr uint64_t max_parameter_bytes = 4096;
constexpr uint64_t max_large_parameter_bytes = 32764;

// The versions that LLVM can write.
constexpr auto versions = std::to_array({32, 40, 41, 42, 43, 50, 60, 61, 62, 63, 64, 65, 70, 71, 72, 73,
                                         74, 75, 76, 77, 78, 80, 81, 82, 83, 84, 85, 86, 87, 88, 90});

int version_for(llvm::StringRef text) {
  int version = 0;
  for (const Need& need : needs) version = text.contains(need.part) ? std::max(version, need.ptx) : version;
  return version;
}

int version_for(const llvm::Instruction& instruction) {
  if (llvm::isa<llvm::AtomicRMWInst>(instruction) && instruction.getType()->isHalfTy())
    return ptx_for_f16_atomics;
  if (instruction.isAtomic() && llvm::any_of(instruction.operand_values(), [](const llvm::Value* operand) {
        return operand->getType()->isIntegerTy(128);
      }))
    return ptx_for_128_bit_atomics;
  if (const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction))
    return slot->isStaticAlloca() ? 0 : ptx_for_dynamic_stack;
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  const auto* inline_ptx =
      call != nullptr ? llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand()) : nullptr;
  return inline_ptx != nullptr ? version_for(inline_ptx->getAsmString()) : 0;
}

uint64_t parameter_bytes(const llvm::Function& kernel) {
  uint64_t bytes = 0;
  for (const llvm::Argument& argument : kernel.args()) {
    llvm::Type* type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
    llvm::Align alignment = kernel.getDataLayout().getABITypeAlign(type);
    if (argument.hasByValAttr()) alignment = std::max(alignment, argument.getParamAlign().valueOrOne());
    bytes = llvm::alignTo(bytes, alignment) + kernel.getDataLayout().getTypeAllocSize(type);
  }
  return bytes;
}

}  // namespace

Result<int> lowest_ptx_version(const Unit& unit) {
  const int asked = unit.options.min_ptx_version;
  if (asked != 0 && !llvm::is_contained(versions, asked)) {
    return Error(ErrorKind::Option, cat("kirc cannot write PTX ", ptx_version_text(asked)))
        .note("the versions are " + join(versions, ", ", ptx_version_text));
  }
  int version = std::max(unit.target.min_ptx, asked);
  for (const llvm::DICompileUnit* source : unit.module->debug_compile_units()) {
    if (!source->isDebugDirectivesOnly()) version = std::max(version, ptx_for_debug_sections);
  }
  for (const llvm::Function& function : *unit.module) {
    if (function.isIntrinsic() && !function.use_empty()) {
      if (function.getIntrinsicID() == llvm::Intrinsic::not_intrinsic) {  // it would become a stray .extern
        return Error(ErrorKind::Input, cat("LLVM has no intrinsic ", quote(function.getName())));
      }
      version = std::max(version, version_for(function.getName()));
    }
    for (const llvm::Instruction& instruction : llvm::instructions(function))
      version = std::max(version, version_for(instruction));
    if (function.getCallingConv() != llvm::CallingConv::PTX_Kernel) continue;
    const uint64_t bytes = parameter_bytes(function);
    const uint64_t limit =
        unit.target.sm >= sm_for_large_parameters ? max_large_parameter_bytes : max_parameter_bytes;
    if (bytes > limit) {
      return Error(ErrorKind::Input, cat("the parameters of ", quote(function.getName()), " take ", bytes,
                                         " bytes; the limit is ", limit));
    }
    if (bytes > max_parameter_bytes) version = std::max(version, ptx_for_large_parameters);
  }
  return version;
}

}  // namespace kirc

// libNVVM reads LLVM 7, less some intrinsics, and has no 16-bit floats. The printer writes those as i16, so
// every operation on them becomes inline PTX here.
#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/backends/nvvm/nvvm.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

namespace id = llvm::Intrinsic;
using llvm::Value;

struct PtxForm {
  std::string_view intrinsic;
  std::string_view text;
  AsmEffects effects = AsmEffects::Any;
};

// Results come first among the operands. An i1 is passed as an i32.
// clang-format off
constexpr auto ptx_forms = std::to_array<PtxForm>({
  {"llvm.nvvm.activemask", "activemask.b32 $0;"},
  {"llvm.nvvm.nanosleep", "nanosleep.u32 $0;"},
  {"llvm.nvvm.read.ptx.sreg.lanemask.lt", "mov.u32 $0, %lanemask_lt;", AsmEffects::None},
  {"llvm.nvvm.read.ptx.sreg.dynamic_smem_size", "mov.u32 $0, %dynamic_smem_size;", AsmEffects::None},
  {"llvm.nvvm.read.ptx.sreg.envreg1", "mov.u32 $0, %envreg1;", AsmEffects::None},
  {"llvm.nvvm.read.ptx.sreg.envreg2", "mov.u32 $0, %envreg2;", AsmEffects::None},
  {"llvm.nvvm.match.all.sync.i32p", "{ .reg .pred p; match.all.sync.b32 $0|p, $3, $2; selp.u32 $1, 1, 0, p; }"},
  {"llvm.nvvm.match.all.sync.i64p", "{ .reg .pred p; match.all.sync.b64 $0|p, $3, $2; selp.u32 $1, 1, 0, p; }"},
  {"llvm.nvvm.cp.async.ca.shared.global.4", "cp.async.ca.shared.global [$0], [$1], 4;"},
  {"llvm.nvvm.cp.async.ca.shared.global.8", "cp.async.ca.shared.global [$0], [$1], 8;"},
  {"llvm.nvvm.cp.async.cg.shared.global.16", "cp.async.cg.shared.global [$0], [$1], 16;"},
  {"llvm.nvvm.cp.async.commit.group", "cp.async.commit_group;"},
  {"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3", "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];"},
  {"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16.p3", "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {$0, $1, $2, $3}, [$4];"},
  {"llvm.nvvm.mma.m16n8k8.row.col.f32.f32", "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5}, {$6}, {$7, $8, $9, $10};"},
  {"llvm.nvvm.mma.m16n8k16.row.col.f32.f32", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"},
  {"llvm.nvvm.mma.m16n8k16.row.col.bf16", "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"},
  {"llvm.tanh.f32", "tanh.approx.f32 $0, $1;", AsmEffects::None},
});
// clang-format on

bool is_half(const llvm::Type* type) { return type->getScalarType()->is16bitFPTy(); }

// "f32", "bf16x2"...
std::string ptx_type(const llvm::Type* type) {
  return cat(type->getScalarType()->isBFloatTy() ? "bf" : "f", type->getScalarSizeInBits(),
             type->isVectorTy() ? "x2" : "");
}

class Legaliser {
 public:
  Legaliser(llvm::Instruction& instruction, const Target& target, bool flushes)
      : instruction_(instruction),
        type_(instruction.getType()),
        builder_(&instruction),
        target_(target),
        flushes_(flushes) {}

  // The replacement, or null when the instruction can stay.
  Value* run() {
    if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction_)) return intrinsic(*call);
    if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction_)) return atomic(*update);
    switch (instruction_.getOpcode()) {
      case llvm::Instruction::Freeze: return operand(0);
      case llvm::Instruction::FNeg: return negate(operand(0));
      case llvm::Instruction::FAdd: return is_half(type_) ? half_arithmetic("add") : nullptr;
      case llvm::Instruction::FSub: return is_half(type_) ? half_arithmetic("sub") : nullptr;
      case llvm::Instruction::FMul: return is_half(type_) ? half_arithmetic("mul") : nullptr;
      case llvm::Instruction::FDiv:
        return instruction_.hasApproxFunc()
                   ? operation(cat("div.approx", ftz(), ".f32"), {operand(0), operand(1)})
                   : nullptr;
      case llvm::Instruction::FPTrunc:
        return is_half(type_) ? operation(cat("cvt.rn.", ptx_type(type_), ".f32"), {operand(0)}) : nullptr;
      case llvm::Instruction::FPExt:
        if (operand(0)->getType()->isHalfTy()) return operation("cvt.f32.f16", {operand(0)});
        if (!is_half(operand(0)->getType())) return nullptr;
        return builder_.CreateBitCast(
            builder_.CreateShl(builder_.CreateZExt(bits(operand(0)), builder_.getInt32Ty()), 16), type_);
      default: return nullptr;
    }
  }

 private:
  Value* operand(unsigned index) const { return instruction_.getOperand(index); }
  std::string_view ftz() const { return flushes_ && type_->isFloatTy() ? ".ftz" : ""; }
  llvm::IntegerType* bits_type(const llvm::Type* type) {
    return builder_.getIntNTy(type->getPrimitiveSizeInBits());
  }
  Value* bits(Value* value) { return builder_.CreateBitCast(value, bits_type(value->getType())); }

  llvm::Type* register_type(llvm::Type* type) {
    if (type->isIntegerTy(1)) return builder_.getInt32Ty();
    return is_half(type) ? bits_type(type) : type;
  }

  Value* inline_ptx(std::string_view text, llvm::Type* result, llvm::ArrayRef<Value*> operands,
                    AsmEffects effects) {
    llvm::SmallVector<Value*> registers;
    for (Value* value : operands)
      registers.push_back(is_half(value->getType())
                              ? bits(value)
                              : builder_.CreateZExt(value, register_type(value->getType())));
    const llvm::ArrayRef<llvm::Type*> members =
        result->isStructTy() ? result->subtypes()
                             : llvm::ArrayRef(result).take_front(result->isVoidTy() ? 0 : 1);
    const auto held =
        llvm::to_vector(llvm::map_range(members, [&](llvm::Type* type) { return register_type(type); }));
    llvm::CallInst* call =
        call_inline_ptx(builder_, text, result_type(builder_.getContext(), held), registers, effects);
    auto values = unpack_values(builder_, call);
    for (const auto& [value, type] : llvm::zip_equal(values, members))
      value = is_half(type) ? builder_.CreateBitCast(value, type) : builder_.CreateTrunc(value, type);
    return values.empty() ? call : pack_values(builder_, values);
  }

  // One pure PTX instruction that gives a value of the instruction's type.
  Value* operation(std::string text, llvm::ArrayRef<Value*> operands) {
    // The `mov` is for the reason given at protect_narrow_stores.
    const bool needs_move = type_->is16bitFPTy();
    text += needs_move ? " %bits" : " $0";
    for (size_t at = 1; at <= operands.size(); ++at) text += cat(", $", at);
    return inline_ptx(needs_move ? cat("{ .reg .b16 %bits; ", text, "; mov.b16 $0, %bits; }") : text + ';',
                      type_, operands, AsmEffects::None);
  }

  Value* call(std::string_view name, llvm::Type* result, llvm::ArrayRef<Value*> arguments) {
    // As an ordinary function, because LLVM 22 has no such intrinsic. The printer takes the prefix off.
    return call_named(builder_, cat(nvvm_intrinsic_prefix, name), result, arguments);
  }

  // NVVM's name for an operation on f32 or f64, such as llvm.nvvm.floor.f.
  Value* float_intrinsic(std::string_view stem, llvm::ArrayRef<Value*> arguments) {
    return call(cat("llvm.nvvm.", stem, ftz(), type_->isFloatTy() ? ".f" : ".d"), type_, arguments);
  }

  Value* sign_mask(const llvm::Type* type) {
    return builder_.getInt(llvm::APInt::getSplat(type->getPrimitiveSizeInBits(),
                                                 llvm::APInt::getSignMask(type->getScalarSizeInBits())));
  }

  Value* negate(Value* value) {
    if (!is_half(type_))
      return builder_.Insert(
          llvm::BinaryOperator::CreateFSub(llvm::ConstantFP::getNegativeZero(type_), value));
    return builder_.CreateBitCast(builder_.CreateXor(bits(value), sign_mask(type_)), type_);
  }

  Value* half_arithmetic(std::string_view name) {
    constexpr int sm_for_bf16_arithmetic = 90;
    if (!type_->getScalarType()->isBFloatTy() || target_.sm >= sm_for_bf16_arithmetic) {
      return operation(cat(name, ".rn.", ptx_type(type_)), {operand(0), operand(1)});
    }
    const std::string fma = "fma.rn." + ptx_type(type_);
    if (name == "mul")
      return operation(fma, {operand(0), operand(1), llvm::ConstantFP::getNegativeZero(type_)});
    return operation(fma, {operand(1), llvm::ConstantFP::get(type_, name == "add" ? 1 : -1), operand(0)});
  }

  Value* atomic(llvm::AtomicRMWInst& update) {
    Value* address = builder_.CreateAddrSpaceCast(update.getPointerOperand(), builder_.getPtrTy());
    Value* value = update.getValOperand();
    switch (update.getOperation()) {
      case llvm::AtomicRMWInst::UIncWrap:
        return call("llvm.nvvm.atomic.load.inc.32.p0i32", type_, {address, value});
      case llvm::AtomicRMWInst::UDecWrap:
        return call("llvm.nvvm.atomic.load.dec.32.p0i32", type_, {address, value});
      case llvm::AtomicRMWInst::FAdd:
        if (is_half(type_))
          return inline_ptx("atom.add.noftz.f16 $0, [$1], $2;", type_, {address, value}, AsmEffects::Memory);
        return call(cat("llvm.nvvm.atomic.load.add.", ptx_type(type_), ".p0", ptx_type(type_)), type_,
                    {address, value});
      default: return nullptr;
    }
  }

  Value* pick(llvm::CmpInst::Predicate predicate, Value* a, Value* b) {
    return builder_.CreateSelect(builder_.CreateICmp(predicate, a, b), a, b);
  }

  // PTX's cvt saturates, but gives the least integer for NaN when either side has 64 bits.
  Value* saturating_conversion(bool is_signed) {
    const unsigned width = type_->getIntegerBitWidth();
    llvm::Type* wide = builder_.getIntNTy(std::max(width, 32U));
    Value* value = operand(0);
    Value* converted = inline_ptx(cat("cvt.rzi.", is_signed ? 's' : 'u', wide->getIntegerBitWidth(), '.',
                                      ptx_type(value->getType()), " $0, $1;"),
                                  wide, {value}, AsmEffects::None);
    if (width < 32 && is_signed) {
      converted = pick(llvm::CmpInst::ICMP_SLT, converted,
                       builder_.getInt(llvm::APInt::getSignedMaxValue(width).sext(32)));
      converted = pick(llvm::CmpInst::ICMP_SGT, converted,
                       builder_.getInt(llvm::APInt::getSignedMinValue(width).sext(32)));
    } else if (width < 32) {
      converted =
          pick(llvm::CmpInst::ICMP_ULT, converted, builder_.getInt(llvm::APInt::getMaxValue(width).zext(32)));
    }
    Value* is_nan = builder_.CreateFCmpUNO(value, value);
    return builder_.CreateSelect(is_nan, llvm::Constant::getNullValue(type_),
                                 builder_.CreateTrunc(converted, type_));
  }

  // libNVVM may work the intrinsic out, and need not give what the instruction does for a NaN.
  Value* truncation(char sign) {
    return operation(cat("cvt.rzi.", sign, type_->getIntegerBitWidth(), '.', ptx_type(operand(0)->getType())),
                     {operand(0)});
  }

  Value* saturating_difference() {
    Value* a = operand(0);
    Value* b = operand(1);
    Value* difference = builder_.CreateSub(a, b);
    Value* differs_from_a = builder_.CreateXor(a, difference);
    Value* overflowed = builder_.CreateIsNeg(builder_.CreateAnd(builder_.CreateXor(a, b), differs_from_a));
    const unsigned width = type_->getIntegerBitWidth();
    return builder_.CreateSelect(
        overflowed,
        builder_.CreateXor(builder_.CreateAShr(a, width - 1), llvm::APInt::getSignedMaxValue(width)),
        difference);
  }

  // libNVVM counts and reverses bits in 32 or 64 bits only.
  Value* narrow_bit_operation(id::ID which) {
    const unsigned spare = 32 - std::min(type_->getIntegerBitWidth(), 32U);
    if (spare == 0) return nullptr;
    llvm::SmallVector<Value*, 2> arguments{builder_.CreateZExt(operand(0), builder_.getInt32Ty())};
    if (which == id::ctlz) arguments.push_back(builder_.getFalse());
    Value* wide = builder_.CreateIntrinsic(builder_.getInt32Ty(), which, arguments);
    if (which == id::ctlz) wide = builder_.CreateSub(wide, builder_.getInt32(spare));
    if (which == id::bitreverse) wide = builder_.CreateLShr(wide, spare);
    return builder_.CreateTrunc(wide, type_);
  }

  Value* shuffle(int mode) {
    llvm::Type* pair = llvm::StructType::get(builder_.getInt32Ty(), builder_.getInt1Ty());
    Value* both = call("llvm.nvvm.shfl.sync.i32", pair,
                       {operand(0), builder_.getInt32(mode), operand(1), operand(2), operand(3)});
    return type_ == pair ? both : builder_.CreateExtractValue(both, 0);
  }

  Value* vote(int mode) {
    llvm::Type* pair = llvm::StructType::get(builder_.getInt32Ty(), builder_.getInt1Ty());
    return builder_.CreateExtractValue(
        call("llvm.nvvm.vote.sync", pair, {operand(0), builder_.getInt32(mode), operand(1)}),
        type_->isIntegerTy(1) ? 1 : 0);
  }

  Value* reducing_barrier(std::string_view reduction) {
    Value* result = call(cat("llvm.nvvm.barrier0.", reduction), builder_.getInt32Ty(),
                         {builder_.CreateZExt(operand(1), builder_.getInt32Ty())});
    return type_->isIntegerTy(1) ? builder_.CreateIsNotNull(result) : result;
  }

  // The dialect names a pointer's element, and has no overloads that are not spelled out.
  Value* block_operation(llvm::MemIntrinsic& block) {
    const auto generic = [&](Value* pointer) {
      return builder_.CreateAddrSpaceCast(pointer, builder_.getPtrTy());
    };
    const bool fills = llvm::isa<llvm::MemSetInst>(block);
    return call(fills                                 ? "llvm.memset.p0i8.i64"
                : llvm::isa<llvm::MemMoveInst>(block) ? "llvm.memmove.p0i8.p0i8.i64"
                                                      : "llvm.memcpy.p0i8.p0i8.i64",
                type_,
                {generic(operand(0)), fills ? operand(1) : generic(operand(1)),
                 builder_.CreateZExt(operand(2), builder_.getInt64Ty()), operand(3)});
  }

  Value* intrinsic(llvm::IntrinsicInst& original) {
    if (auto* block = llvm::dyn_cast<llvm::MemIntrinsic>(&original)) return block_operation(*block);
    if (original.isLifetimeStartOrEnd()) return &original;
    const llvm::SmallVector<Value*> arguments(original.args());
    const auto* form = std::ranges::find(ptx_forms, std::string_view(original.getCalledFunction()->getName()),
                                         &PtxForm::intrinsic);
    if (form != ptx_forms.end()) return inline_ptx(form->text, type_, arguments, form->effects);
    switch (const id::ID which = original.getIntrinsicID()) {
      case id::smin:
      case id::smax:
      case id::umin:
      case id::umax: return pick(llvm::MinMaxIntrinsic::getPredicate(which), operand(0), operand(1));
      case id::usub_sat:
        return builder_.CreateSub(pick(llvm::CmpInst::ICMP_UGT, operand(0), operand(1)), operand(1));
      case id::ssub_sat: return saturating_difference();
      case id::ctlz:
      case id::ctpop:
      case id::bitreverse: return narrow_bit_operation(which);
      case id::fptosi_sat:
      case id::fptoui_sat: return saturating_conversion(which == id::fptosi_sat);
      case id::nvvm_f2i_rz:
      case id::nvvm_f2ll_rz:
      case id::nvvm_d2i_rz:
      case id::nvvm_d2ll_rz: return truncation('s');
      case id::nvvm_f2ui_rz:
      case id::nvvm_f2ull_rz:
      case id::nvvm_d2ui_rz:
      case id::nvvm_d2ull_rz: return truncation('u');
      case id::fabs: return float_intrinsic("fabs", arguments);
      case id::floor: return float_intrinsic("floor", arguments);
      case id::ceil: return float_intrinsic("ceil", arguments);
      case id::trunc: return float_intrinsic("trunc", arguments);
      case id::roundeven:
        return operation(cat("cvt.rni", ftz(), '.', ptx_type(type_), '.', ptx_type(type_)), arguments);
      case id::minimumnum: return operation(cat("min", ftz(), '.', ptx_type(type_)), arguments);
      case id::maximumnum: return operation(cat("max", ftz(), '.', ptx_type(type_)), arguments);
      case id::copysign: return operation("copysign." + ptx_type(type_), {operand(1), operand(0)});
      case id::sqrt: return float_intrinsic(original.hasApproxFunc() ? "sqrt.approx" : "sqrt.rn", arguments);
      case id::fma: return is_half(type_) ? operation("fma.rn." + ptx_type(type_), arguments) : nullptr;
      case id::nvvm_barrier_cta_sync_aligned_all:
        return llvm::PatternMatch::match(operand(0), llvm::PatternMatch::m_Zero())
                   ? call("llvm.nvvm.barrier0", type_, {})
                   : inline_ptx("bar.sync $0;", type_, arguments, AsmEffects::Any);
      case id::nvvm_barrier_cta_red_popc_aligned_all: return reducing_barrier("popc");
      case id::nvvm_barrier_cta_red_and_aligned_all: return reducing_barrier("and");
      case id::nvvm_barrier_cta_red_or_aligned_all: return reducing_barrier("or");
      case id::nvvm_shfl_sync_idx_i32p:
      case id::nvvm_shfl_sync_idx_i32: return shuffle(0);
      case id::nvvm_shfl_sync_up_i32p:
      case id::nvvm_shfl_sync_up_i32: return shuffle(1);
      case id::nvvm_shfl_sync_down_i32p:
      case id::nvvm_shfl_sync_down_i32: return shuffle(2);
      case id::nvvm_shfl_sync_bfly_i32p:
      case id::nvvm_shfl_sync_bfly_i32: return shuffle(3);
      case id::nvvm_vote_all_sync: return vote(0);
      case id::nvvm_vote_any_sync: return vote(1);
      case id::nvvm_vote_uni_sync: return vote(2);
      case id::nvvm_vote_ballot_sync: return vote(3);
      case id::nvvm_cp_async_wait_group:
        return inline_ptx(
            cat("cp.async.wait_group ", llvm::cast<llvm::ConstantInt>(operand(0))->getZExtValue(), ';'),
            type_, {}, AsmEffects::Any);
      default: return nullptr;
    }
  }

  llvm::Instruction& instruction_;
  llvm::Type* type_;
  llvm::IRBuilder<> builder_;
  const Target& target_;
  bool flushes_;
};

// The dialect has no range attribute, so say the same with an assumption.
void assume_extents(llvm::Function& function) {
  llvm::IRBuilder<> builder(&function.getEntryBlock(),
                            function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (llvm::Argument& argument : function.args()) {
    const std::optional<llvm::ConstantRange> range = argument.getRange();
    if (range && range->isAllNonNegative() && !argument.use_empty())
      builder.CreateAssumption(builder.CreateIsNotNeg(&argument));
  }
}

}  // namespace

void legalise_for_nvvm(llvm::Module& module, const Target& target, bool flushes) {
  for (llvm::Instruction* instruction : instructions_of(module)) {
    if (Value* replacement = Legaliser(*instruction, target, flushes).run())
      replace_instruction(instruction, replacement);
  }
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) assume_extents(function);
  }
}

}  // namespace kirc

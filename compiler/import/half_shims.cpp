// Numba leaves each f16 and bf16 operation to a C++ shim, `int shim(result*, operands*...)`, that only
// link-time optimisation inlines. A shim's name holds the mangled name of the CUDA function that it wraps.
#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <numbers>

#include "compiler/import/steps.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_conversions.h"
#include "compiler/support/text.h"

namespace kirc::importing {
namespace {

namespace id = llvm::Intrinsic;
using llvm::StringRef;
using llvm::Value;

constexpr int sm_for_tanh = 75;
constexpr int sm_for_all_of_bf16 = 90;

struct CType {
  llvm::Type* type = nullptr;
  bool is_signed = false;
};

// Takes one mangled type off the front.
CType take_type(StringRef& text, llvm::LLVMContext& context) {
  if (text.consume_front("6__half")) return {llvm::Type::getHalfTy(context)};
  if (text.consume_front("13__nv_bfloat16")) return {llvm::Type::getBFloatTy(context)};
  if (text.consume_front("f")) return {llvm::Type::getFloatTy(context)};
  if (text.consume_front("d")) return {llvm::Type::getDoubleTy(context)};
  for (const auto& [letters, bits] : {std::pair{"ah", 8}, {"st", 16}, {"ij", 32}, {"lm", 64}, {"xy", 64}}) {
    const bool is_signed = text.starts_with(letters[0]);
    if (!is_signed && !text.starts_with(letters[1])) continue;
    text = text.drop_front();
    return {llvm::Type::getIntNTy(context, bits), is_signed};
  }
  return {};
}

struct Shim {
  StringRef operation;  // a function's name without its underscores; empty for a plain conversion
  CType operand;
  unsigned operands = 1;
  CType result;                // of a conversion
  bool constructs = false;     // the result goes through a second pointer, `this`
  bool updates_first = false;  // as `+=` does
  bool takes_address = false;  // its first operand is a pointer to `operand`
};

std::optional<Shim> read_operator(StringRef name, llvm::LLVMContext& context) {
  const StringRef code = name.take_front(2);
  Shim shim{.operation = llvm::StringSwitch<StringRef>(code)
                             .Cases({"pl", "pL"}, "hadd")
                             .Cases({"mi", "mI"}, "hsub")
                             .Cases({"ml", "mL"}, "hmul")
                             .Cases({"dv", "dV"}, "hdiv")
                             .Case("ng", "hneg")
                             .Case("ps", "plus")
                             .Case("eq", "heq")
                             .Case("ne", "hneu")
                             .Case("lt", "hlt")
                             .Case("le", "hle")
                             .Case("gt", "hgt")
                             .Case("ge", "hge")
                             .Default("")};
  name = name.substr(2);
  if (shim.operation.empty() || !name.consume_front("R")) return std::nullopt;
  shim.updates_first = !name.consume_front("K");
  shim.operand = take_type(name, context);
  if (name.consume_front(shim.updates_first ? "RKS_" : "S1_")) ++shim.operands;
  return name.empty() ? std::optional(shim) : std::nullopt;
}

std::optional<Shim> read_name(StringRef name, llvm::LLVMContext& context) {
  Shim shim;
  size_t length = 0;
  if (name.consume_front("____nv_bfloat16__ZNK") && name.consume_back("Ev_1")) {
    shim.operand = take_type(name, context);
    if (!name.consume_front("cv")) return std::nullopt;
    shim.operation = name.consume_front("b") ? "bool" : "";
    if (name == "c") name = "a";  // plain char is signed
    shim.result = take_type(name, context);
  } else if (!name.consume_front("_Z") || !name.consume_back("_nbst")) {
    return std::nullopt;
  } else if (name.consume_front("N")) {
    shim.result = take_type(name, context);
    shim.constructs = true;
    if (name.consume_front("C1E")) shim.operand = take_type(name, context);
  } else if (name.consume_front("L") && !name.consumeInteger(10, length)) {
    shim.operation = name.take_front(length).ltrim('_');
    name = name.substr(length);
    shim.takes_address = shim.operation == "atomicAdd" && name.consume_front("P");
    shim.operand = take_type(name, context);
    while (name.consume_front("S_")) ++shim.operands;
  } else {
    return read_operator(name, context);
  }
  return name.empty() ? std::optional(shim) : std::nullopt;
}

// Each method returns null for an operation that is left to the C++ shim.
class Operations {
 public:
  Operations(llvm::IRBuilder<>& builder, const Target& target, const Shim& shim,
             llvm::ArrayRef<Value*> operands)
      : builder_(builder), target_(target), shim_(shim), type_(shim.operand.type), operands_(operands) {}

  Value* run() {
    const StringRef name = shim_.operation;
    if (shim_.takes_address)
      return operands_.size() == 2 && type_->is16bitFPTy() ? add_atomically() : nullptr;
    if (name.empty()) return shim_.result.type != nullptr ? convert(operands_[0], shim_.result) : nullptr;
    if (!name.starts_with('h') || name.starts_with("half")) return named_conversion(name);
    if (!type_->is16bitFPTy()) return nullptr;
    if (operands_.size() == 1) return unary(name.drop_front());
    return operands_.size() == 2 ? binary(name.drop_front()) : ternary(name.drop_front());
  }

 private:
  Value* add_atomically() {
    return builder_.CreateAtomicRMW(llvm::AtomicRMWInst::FAdd, operands_[0], operands_[1], llvm::MaybeAlign(),
                                    llvm::AtomicOrdering::Monotonic,
                                    builder_.getContext().getOrInsertSyncScopeID("device"));
  }

  Value* widen(Value* value) { return builder_.CreateFPExt(value, builder_.getFloatTy()); }
  Value* narrow(Value* value) { return builder_.CreateFPTrunc(value, type_); }
  Value* bits(Value* value) {
    return builder_.CreateBitCast(value, builder_.getIntNTy(value->getType()->getScalarSizeInBits()));
  }
  Value* number(double value) const { return llvm::ConstantFP::get(type_, value); }
  Value* apply(id::ID function) { return builder_.CreateIntrinsic(type_, function, operands_); }

  // f32 has over twice the digits, so rounding twice gives what rounding once would.
  Value* in_f32(id::ID function, llvm::ArrayRef<Value*> operands) {
    const auto wide = llvm::to_vector(llvm::map_range(operands, [&](Value* value) { return widen(value); }));
    return narrow(builder_.CreateIntrinsic(builder_.getFloatTy(), function, wide));
  }

  Value* integer_to_f32(Value* integer, std::string_view mode) {
    const bool is_signed = shim_.operand.is_signed;
    const bool is_long = integer->getType()->isIntegerTy(64);
    if (!is_long) integer = builder_.CreateIntCast(integer, builder_.getInt32Ty(), is_signed);
    return call_named(builder_, cat("llvm.nvvm.", is_signed ? "" : "u", is_long ? "ll" : "i", "2f.", mode),
                      builder_.getFloatTy(), {integer});
  }

  // An integer that f32 cannot hold overflows f16. For bf16 it is first rounded to odd, which keeps the news
  // that it is not a tie.
  Value* from_integer(Value* integer, llvm::Type* type) {
    const unsigned width = integer->getType()->getIntegerBitWidth();
    const bool is_signed = shim_.operand.is_signed;
    llvm::Type* real = builder_.getFloatTy();
    if (type->isHalfTy() || width <= 16) {
      return builder_.CreateFPTrunc(
          is_signed ? builder_.CreateSIToFP(integer, real) : builder_.CreateUIToFP(integer, real), type);
    }
    Value* below = bits(integer_to_f32(integer, "rm"));
    Value* above = bits(integer_to_f32(integer, "rp"));
    Value* odd = builder_.CreateSelect(builder_.CreateTrunc(below, builder_.getInt1Ty()), below, above);
    return builder_.CreateFPTrunc(builder_.CreateBitCast(odd, real), type);
  }

  Value* convert(Value* value, CType to) {
    if (!type_->is16bitFPTy()) {
      if (!to.type->is16bitFPTy()) return nullptr;
      return type_->isIntegerTy() ? from_integer(value, to.type) : builder_.CreateFPTrunc(value, to.type);
    }
    if (to.type->isIntegerTy()) return truncate_to_integer(builder_, value, to.type, to.is_signed);
    return builder_.CreateFPCast(widen(value), to.type);
  }

  Value* instruction(const std::string& name, llvm::Type* result, Value* operand) {
    if (operand->getType()->is16bitFPTy()) operand = bits(operand);
    return builder_.CreateBitCast(
        call_inline_ptx(builder_, name + " $0, $1;", builder_.getInt16Ty(), {operand}, AsmEffects::None),
        result);
  }

  // Two roundings in one direction give what one would.
  Value* directed(Value* value, llvm::Type* type, StringRef direction) {
    if (!type->is16bitFPTy() || !(type_->isIntegerTy() || type_->isFloatTy())) return nullptr;
    const std::string_view mode = direction == "rd" ? "rm" : direction == "ru" ? "rp" : "rz";
    if (type_->isIntegerTy()) value = integer_to_f32(value, mode);
    if (type->isHalfTy() || target_.sm >= sm_for_all_of_bf16)
      return instruction(cat("cvt.", mode, type->isHalfTy() ? ".f16" : ".bf16", ".f32"), type, value);
    return narrow_float(builder_, value, type,
                        mode == "rm"   ? llvm::RoundingMode::TowardNegative
                        : mode == "rp" ? llvm::RoundingMode::TowardPositive
                                       : llvm::RoundingMode::TowardZero);
  }

  // bfloat162int_rd, float2half, half_as_short and the like.
  Value* named_conversion(StringRef name) {
    if (operands_.size() != 1) return nullptr;
    Value* x = operands_[0];
    if (name == "plus" || (name.contains("_as_") && type_->getScalarSizeInBits() == 16)) return x;
    if (name == "bool") return builder_.CreateFCmpUNE(x, number(0));
    const auto [stem, mode] = name.split('_');
    StringRef mangled = llvm::StringSwitch<StringRef>(stem.rsplit('2').second)
                            .Case("half", "6__half")
                            .Case("bfloat16", "13__nv_bfloat16")
                            .Case("float", "f")
                            .Case("char", "a")
                            .Case("uchar", "h")
                            .Case("short", "s")
                            .Case("ushort", "t")
                            .Case("int", "i")
                            .Case("uint", "j")
                            .Case("ll", "x")
                            .Case("ull", "y")
                            .Default("");
    const CType to = take_type(mangled, builder_.getContext());
    if (to.type == nullptr) return nullptr;
    if (!to.type->isIntegerTy())
      return mode.empty() || mode == "rn" ? convert(x, to) : directed(x, to.type, mode);
    if (!type_->is16bitFPTy()) return nullptr;
    const id::ID rounding = mode == "rn"   ? id::roundeven
                            : mode == "rd" ? id::floor
                            : mode == "ru" ? id::ceil
                                           : id::trunc;
    return convert(builder_.CreateUnaryIntrinsic(rounding, widen(x)), to);
  }

  // libdevice's f32 function is within 2 units of the last place, which nearly always settles the rounding.
  Value* correctly_rounded(StringRef name) {
    Value* x = widen(operands_[0]);
    Value* estimate = call_named(builder_, cat("__nv_", name.str(), 'f'), x->getType(), {x});
    const auto nudged = [&](double by) {
      return narrow(builder_.CreateFMul(estimate, llvm::ConstantFP::get(x->getType(), 1 + by)));
    };
    Value* low = nudged(-0x1p-21);
    Value* high = nudged(0x1p-21);
    llvm::BasicBlock* quick = builder_.GetInsertBlock();
    llvm::Instruction* next = &*builder_.GetInsertPoint();
    builder_.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(builder_.CreateFCmpONE(low, high), next, false));
    llvm::Type* wide = builder_.getDoubleTy();
    Value* operand = builder_.CreateFPExt(x, wide);
    // An f16 is too small to need the long reduction of `sin` and `cos`, which is a call.
    const bool in_turns = name == "sin" || name == "cos";
    if (in_turns) operand = builder_.CreateFMul(operand, llvm::ConstantFP::get(wide, std::numbers::inv_pi));
    Value* exact =
        narrow(call_named(builder_, cat("__nv_", name.str(), in_turns ? "pi" : ""), wide, {operand}));
    llvm::BasicBlock* slow = builder_.GetInsertBlock();
    builder_.SetInsertPoint(next);
    llvm::PHINode* result = builder_.CreatePHI(type_, 2);
    result->addIncoming(low, quick);
    result->addIncoming(exact, slow);
    return result;
  }

  Value* unary(StringRef name) {
    Value* x = operands_[0];
    if (name == "neg") return builder_.CreateFNeg(x);
    if (name == "abs") return apply(id::fabs);
    if (name == "isnan") return builder_.CreateFCmpUNO(x, x);
    if (name == "isinf") {
      const auto is = [&](bool negative) {
        return builder_.CreateZExt(builder_.CreateFCmpOEQ(x, llvm::ConstantFP::getInfinity(type_, negative)),
                                   builder_.getInt32Ty());
      };
      Value* is_positive = is(false);
      return builder_.CreateSub(is_positive, is(true));
    }
    if (name == "rcp") return in_f32(id::nvvm_div_rn_f, {number(1), x});
    if (name == "tanh_approx") {
      if (target_.sm < (type_->isHalfTy() ? sm_for_tanh : sm_for_all_of_bf16)) return unary("tanh");
      return instruction(type_->isHalfTy() ? "tanh.approx.f16" : "tanh.approx.bf16", type_, x);
    }
    if (name == "tanh" && type_->isBFloatTy() && target_.sm >= sm_for_tanh) {
      return narrow(call_inline_ptx(builder_, "tanh.approx.f32 $0, $1;", builder_.getFloatTy(), {widen(x)},
                                    AsmEffects::None));
    }
    if (name == "tanh" || (type_->isBFloatTy() && (name == "sin" || name == "cos")))
      return narrow(call_named(builder_, cat("__nv_", name.str(), 'f'), builder_.getFloatTy(), {widen(x)}));
    if (llvm::is_contained({"exp", "exp2", "exp10", "log", "log2", "log10", "sin", "cos"}, name))
      return correctly_rounded(name);
    const id::ID function = llvm::StringSwitch<id::ID>(name)
                                .Case("sqrt", id::nvvm_sqrt_approx_f)
                                .Case("rsqrt", id::nvvm_rsqrt_approx_f)
                                .Case("trunc", id::trunc)
                                .Case("floor", id::floor)
                                .Case("ceil", id::ceil)
                                .Case("rint", id::roundeven)
                                .Default(id::not_intrinsic);
    return function == id::not_intrinsic ? nullptr : in_f32(function, x);
  }

  // To [0, 1], and NaN to 0.
  Value* saturate(Value* value) {
    if (value == nullptr) return nullptr;
    Value* positive = builder_.CreateSelect(builder_.CreateFCmpOGT(value, number(0)), value, number(0));
    return builder_.CreateSelect(builder_.CreateFCmpOLT(positive, number(1)), positive, number(1));
  }

  Value* binary(StringRef name) {
    if (name.consume_back("_sat")) return saturate(binary(name));
    Value* a = operands_[0];
    Value* b = operands_[1];
    if (name == "add") return builder_.CreateFAdd(a, b);
    if (name == "sub") return builder_.CreateFSub(a, b);
    if (name == "mul") return builder_.CreateFMul(a, b);
    if (name == "div") return in_f32(id::nvvm_div_rn_f, operands_);
    // These three are never fused.
    if (name == "add_rn") return in_f32(id::nvvm_add_rn_f, operands_);
    if (name == "sub_rn") return in_f32(id::nvvm_add_rn_f, {a, builder_.CreateFNeg(b)});
    if (name == "mul_rn") return in_f32(id::nvvm_mul_rn_f, operands_);
    if (name.starts_with("max") || name.starts_with("min")) {
      Value* extreme = apply(name.starts_with("max") ? id::maximumnum : id::minimumnum);
      if (!name.ends_with("_nan")) return extreme;
      return builder_.CreateSelect(builder_.CreateFCmpUNO(a, b),
                                   llvm::ConstantFP::getNaN(type_, false, ~0ULL), extreme);
    }
    const bool is_unordered = name.consume_back("u");
    for (const auto predicate : llvm::FCmpInst::predicates()) {
      if (llvm::CmpInst::getPredicateName(predicate) == cat(is_unordered ? 'u' : 'o', name.str()))
        return builder_.CreateFCmp(predicate, a, b);
    }
    return nullptr;
  }

  Value* ternary(StringRef name) {
    constexpr int sm_for_bf16 = 80;
    if (operands_.size() != 3 || (type_->isBFloatTy() && target_.sm < sm_for_bf16)) return nullptr;
    Value* sum = apply(id::fma);
    if (name == "fma_relu")
      return builder_.CreateSelect(builder_.CreateFCmpOLE(sum, number(0)), number(0), sum);
    return name == "fma" ? sum : name == "fma_sat" ? saturate(sum) : nullptr;
  }

  llvm::IRBuilder<>& builder_;
  const Target& target_;
  const Shim& shim_;
  llvm::Type* type_;
  llvm::ArrayRef<Value*> operands_;
};

void define(llvm::Function& function, const Shim& shim, const Target& target) {
  const unsigned result_at = shim.constructs ? 1 : 0;
  if (shim.operand.type == nullptr || !function.getReturnType()->isIntegerTy(32) ||
      function.arg_size() != result_at + 1 + shim.operands ||
      !llvm::all_of(function.args(), [](const Value& argument) { return argument.getType()->isPointerTy(); }))
    return;
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(function.getContext(), "", &function));
  builder.SetInsertPoint(builder.CreateRet(builder.getInt32(0)));
  llvm::SmallVector<Value*, 3> operands;
  for (llvm::Argument& address : llvm::drop_begin(function.args(), result_at + 1))
    operands.push_back(builder.CreateLoad(
        shim.takes_address && operands.empty() ? builder.getPtrTy() : shim.operand.type, &address));
  Value* result = Operations(builder, target, shim, operands).run();
  if (result == nullptr) return function.deleteBody();
  if (result->getType()->isIntegerTy(1)) result = builder.CreateZExt(result, builder.getInt8Ty());
  if (shim.updates_first) builder.CreateStore(result, function.getArg(1));
  builder.CreateStore(result, function.getArg(result_at));
  // Internal, because Numba still links the shim of the same name.
  function.setLinkage(llvm::Function::InternalLinkage);
  function.addFnAttr(ir::library_attribute);
}

}  // namespace

void define_half_shims(llvm::Module& module, const Target& target) {
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() || calls_to(&function).size() != function.getNumUses()) continue;
    if (const std::optional<Shim> shim = read_name(function.getName(), module.getContext()))
      define(function, *shim, target);
  }
}

}  // namespace kirc::importing

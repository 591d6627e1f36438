// libdevice is built on PTX's arithmetic. An approximate instruction becomes the exact function here, so the
// last bits of a result may differ from a GPU's; every other instruction gives the same bits.
#include <llvm/ADT/StringSwitch.h>

#include "compiler/emulation/emulate.h"
#include "compiler/emulation/native_math.h"

namespace kirc::host {
namespace {

namespace id = llvm::Intrinsic;
using llvm::StringRef;
using llvm::Value;

// PTX's min and max pass NaN over and put -0 below 0. LLVM's x86 code for minimumnum can lose the second
// rule.
Value* extreme(llvm::IRBuilder<>& builder, bool wants_least, Value* a, Value* b) {
  Value* a_is_negative = builder.CreateIsNeg(
      builder.CreateBitCast(a, builder.getIntNTy(a->getType()->getPrimitiveSizeInBits())));
  Value* a_is_less =
      builder.CreateSelect(builder.CreateFCmpOEQ(a, b), a_is_negative, builder.CreateFCmpOLT(a, b));
  Value* ordered = builder.CreateSelect(a_is_less, wants_least ? a : b, wants_least ? b : a);
  return builder.CreateSelect(builder.CreateFCmpUNO(a, a), b,
                              builder.CreateSelect(builder.CreateFCmpUNO(b, b), a, ordered));
}

class Emulator {
 public:
  Emulator(llvm::IRBuilder<>& builder, StringRef name, llvm::Type* type, llvm::ArrayRef<Value*> operands)
      : builder_(builder), type_(type), operands_(operands) {
    name.split(parts_, '.');
    for (const auto& [mode, text] : llvm::enumerate(std::array{"rn", "rz", "rm", "rp"})) {
      if (has(text)) rounding_ = static_cast<Rounding>(mode);
    }
  }

  Value* run() {
    if (has("ftz"))
      llvm::transform(operands_, operands_.begin(), [&](Value* operand) { return flush(operand); });
    Value* result = parts_[0].contains('2') && parts_[0] != "ex2" && parts_[0] != "lg2" ? conversion()
                    : type_->isFloatingPointTy()                                        ? float_operation()
                                                                                        : integer_operation();
    return result != nullptr && has("ftz") ? flush(result) : result;
  }

 private:
  bool has(StringRef modifier) const { return llvm::is_contained(llvm::drop_begin(parts_), modifier); }
  Value* number(double value) const { return llvm::ConstantFP::get(type_, value); }
  Value* apply(id::ID function, Value* value) { return builder_.CreateUnaryIntrinsic(function, value); }
  Value* apply(id::ID function) { return builder_.CreateIntrinsic(type_, function, operands_); }

  Value* flush(Value* value) {
    llvm::Type* type = value->getType();
    if (!type->isFloatingPointTy()) return value;
    Value* least = llvm::ConstantFP::get(type, llvm::APFloat::getSmallestNormalized(type->getFltSemantics()));
    Value* is_subnormal = builder_.CreateFCmpOLT(apply(id::fabs, value), least);
    return builder_.CreateSelect(is_subnormal,
                                 builder_.CreateCopySign(llvm::ConstantFP::getZero(type), value), value);
  }

  Value* rounded(Rounded operation, llvm::ArrayRef<Value*> operands) {
    if (rounding_ == Rounding::Nearest) {
      switch (operation) {
        case Rounded::Add: return builder_.CreateFAdd(operands[0], operands[1]);
        case Rounded::Multiply: return builder_.CreateFMul(operands[0], operands[1]);
        case Rounded::Divide: return builder_.CreateFDiv(operands[0], operands[1]);
        case Rounded::Sqrt: return apply(id::sqrt, operands[0]);
        case Rounded::Fma: return apply(id::fma);
        case Rounded::Narrow: return builder_.CreateFPTrunc(operands[0], type_);
        case Rounded::FromSigned: return builder_.CreateSIToFP(operands[0], type_);
        case Rounded::FromUnsigned: return builder_.CreateUIToFP(operands[0], type_);
      }
    }
    llvm::Type* wide = builder_.getDoubleTy();
    llvm::SmallVector<Value*> arguments{builder_.getInt32(static_cast<uint32_t>(operation)),
                                        builder_.getInt32(static_cast<uint32_t>(rounding_)),
                                        builder_.getInt32(type_->isFloatTy() ? 1 : 0)};
    for (Value* operand : operands) {
      arguments.push_back(
          operand->getType()->isIntegerTy()
              ? builder_.CreateBitCast(
                    builder_.CreateIntCast(operand, builder_.getInt64Ty(), operation == Rounded::FromSigned),
                    wide)
              : builder_.CreateFPExt(operand, wide));
    }
    arguments.resize(6, llvm::ConstantFP::getZero(wide));
    return builder_.CreateFPTrunc(call_named(builder_, rounded_symbol, wide, arguments), type_);
  }

  Value* float_operation() {
    const StringRef name = parts_[0];
    Value* x = operands_[0];
    if (name == "add") return rounded(Rounded::Add, operands_);
    if (name == "sub") return rounded(Rounded::Add, {x, builder_.CreateFNeg(operands_[1])});
    if (name == "mul") return rounded(Rounded::Multiply, operands_);
    if (name == "div") return rounded(Rounded::Divide, operands_);
    if (name == "rcp") return rounded(Rounded::Divide, {number(1), x});
    if (name == "sqrt") return rounded(Rounded::Sqrt, operands_);
    if (name == "fma") return rounded(Rounded::Fma, operands_);
    if (name == "rsqrt") {
      Value* root = apply(id::sqrt, builder_.CreateFPExt(x, builder_.getDoubleTy()));
      return builder_.CreateFPTrunc(builder_.CreateFDiv(llvm::ConstantFP::get(root->getType(), 1), root),
                                    type_);
    }
    if (name == "saturate") return extreme(builder_, true, extreme(builder_, false, x, number(0)), number(1));
    if (name == "fmin" || name == "fmax") return extreme(builder_, name == "fmin", x, operands_[1]);
    const id::ID function = llvm::StringSwitch<id::ID>(name)
                                .Case("fabs", id::fabs)
                                .Case("floor", id::floor)
                                .Case("ceil", id::ceil)
                                .Case("trunc", id::trunc)
                                .Case("round", id::roundeven)
                                .Case("ex2", id::exp2)
                                .Case("lg2", id::log2)
                                .Case("sin", id::sin)
                                .Case("cos", id::cos)
                                .Case("tanh", id::tanh)
                                .Default(id::not_intrinsic);
    return function == id::not_intrinsic ? nullptr : apply(function);
  }

  // d2i.rz, ull2f.rp and the like.
  Value* conversion() {
    const auto [from, to] = parts_[0].split('2');
    Value* x = operands_[0];
    llvm::Type* wide = builder_.getInt64Ty();
    if (has("lo") || has("hi"))
      return builder_.CreateTrunc(builder_.CreateLShr(builder_.CreateBitCast(x, wide), has("hi") ? 32 : 0),
                                  type_);
    if (to == "h") return builder_.CreateBitCast(builder_.CreateFPTrunc(x, builder_.getHalfTy()), type_);
    if (type_->isFloatingPointTy())
      return rounded(from == "d"             ? Rounded::Narrow
                     : from.starts_with('u') ? Rounded::FromUnsigned
                                             : Rounded::FromSigned,
                     {x});
    constexpr std::array<id::ID, 4> to_whole{id::roundeven, id::trunc, id::floor, id::ceil};
    Value* integer = builder_.CreateIntrinsic(type_, to.starts_with('u') ? id::fptoui_sat : id::fptosi_sat,
                                              {apply(to_whole[static_cast<size_t>(rounding_)], x)});
    if (from == "f" && type_ != wide) return integer;
    return builder_.CreateSelect(builder_.CreateFCmpUNO(x, x),
                                 builder_.getInt(llvm::APInt::getSignMask(type_->getIntegerBitWidth())),
                                 integer);
  }

  Value* permute_bytes() {
    llvm::Type* wide = builder_.getInt64Ty();
    Value* bytes = builder_.CreateOr(builder_.CreateZExt(operands_[0], wide),
                                     builder_.CreateShl(builder_.CreateZExt(operands_[1], wide), 32));
    Value* result = builder_.getInt32(0);
    for (uint64_t at = 0; at < 4; ++at) {
      Value* selector = builder_.CreateLShr(operands_[2], 4 * at);
      Value* shift = builder_.CreateZExt(builder_.CreateShl(builder_.CreateAnd(selector, 7), 3), wide);
      Value* byte = builder_.CreateTrunc(builder_.CreateLShr(bytes, shift), builder_.getInt8Ty());
      byte = builder_.CreateSelect(builder_.CreateIsNotNull(builder_.CreateAnd(selector, 8)),
                                   builder_.CreateAShr(byte, 7), byte);
      result = builder_.CreateOr(result, builder_.CreateShl(builder_.CreateZExt(byte, type_), 8 * at));
    }
    return result;
  }

  Value* integer_operation() {
    const StringRef name = parts_[0];
    const bool is_signed = !parts_.back().starts_with('u');
    if (name == "prmt" && parts_.size() == 1) return permute_bytes();
    if (name == "mulhi") {
      const unsigned width = type_->getIntegerBitWidth();
      const auto widen = [&](Value* value) {
        return builder_.CreateIntCast(value, builder_.getIntNTy(2 * width), is_signed);
      };
      return builder_.CreateTrunc(
          builder_.CreateLShr(builder_.CreateMul(widen(operands_[0]), widen(operands_[1])), width), type_);
    }
    if (name == "sad") {
      Value* larger =
          builder_.CreateBinaryIntrinsic(is_signed ? id::smax : id::umax, operands_[0], operands_[1]);
      Value* smaller =
          builder_.CreateBinaryIntrinsic(is_signed ? id::smin : id::umin, operands_[0], operands_[1]);
      return builder_.CreateAdd(builder_.CreateSub(larger, smaller), operands_[2]);
    }
    return nullptr;
  }

  llvm::IRBuilder<>& builder_;
  llvm::Type* type_;
  llvm::SmallVector<Value*> operands_;
  llvm::SmallVector<StringRef> parts_;
  Rounding rounding_ = Rounding::Nearest;
};

// x86 would compute it in a wider type, and round twice.
Value* half_fma(llvm::IRBuilder<>& builder, llvm::Type* type, llvm::ArrayRef<Value*> operands) {
  if (auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) {
    Value* result = llvm::PoisonValue::get(type);
    for (uint64_t at = 0; at < vector->getNumElements(); ++at) {
      const auto lanes = llvm::to_vector(llvm::map_range(
          operands, [&](Value* operand) { return builder.CreateExtractElement(operand, at); }));
      result = builder.CreateInsertElement(result, half_fma(builder, type->getScalarType(), lanes), at);
    }
    return result;
  }
  llvm::SmallVector<Value*> arguments{
      builder.getInt32(static_cast<uint32_t>(type->isHalfTy() ? Scalar::F16 : Scalar::BF16))};
  for (Value* operand : operands)
    arguments.push_back(
        builder.CreateZExt(builder.CreateBitCast(operand, builder.getInt16Ty()), builder.getInt32Ty()));
  return builder.CreateBitCast(
      builder.CreateTrunc(call_named(builder, half_fma_symbol, builder.getInt32Ty(), arguments),
                          builder.getInt16Ty()),
      type);
}

}  // namespace

Value* emulate_arithmetic(llvm::IRBuilder<>& builder, llvm::CallInst& call) {
  const llvm::SmallVector<Value*> operands(call.args());
  if (call.getIntrinsicID() == id::fma && call.getType()->getScalarType()->is16bitFPTy())
    return half_fma(builder, call.getType(), operands);
  const id::ID which = call.getIntrinsicID();
  if (llvm::is_contained({id::minimumnum, id::minnum, id::maximumnum, id::maxnum}, which)) {
    return extreme(builder, which == id::minimumnum || which == id::minnum, operands[0], operands[1]);
  }
  if (call.isInlineAsm()) return emulate_inline_ptx(builder, call);
  StringRef name = call.getCalledOperand()->getName();
  if (!name.consume_front("llvm.nvvm.")) return nullptr;
  if (name == "lohi.i2d") {
    Value* high = builder.CreateShl(builder.CreateZExt(operands[1], builder.getInt64Ty()), 32);
    return builder.CreateBitCast(
        builder.CreateOr(high, builder.CreateZExt(operands[0], builder.getInt64Ty())), call.getType());
  }
  if (name == "mul24.i" || name == "mul24.ui") {
    const auto low = [&](Value* value) {
      return builder.CreateIntCast(builder.CreateTrunc(value, builder.getIntNTy(24)), call.getType(),
                                   name == "mul24.i");
    };
    return builder.CreateMul(low(operands[0]), low(operands[1]));
  }
  return operands.empty() ? nullptr : emulate_instruction(builder, name, call.getType(), operands);
}

Value* emulate_instruction(llvm::IRBuilder<>& builder, StringRef name, llvm::Type* type,
                           llvm::ArrayRef<Value*> operands) {
  return Emulator(builder, name, type, operands).run();
}

}  // namespace kirc::host

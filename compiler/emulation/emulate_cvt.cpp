// PTX's cvt, between any two of its scalar types.
#include <llvm/ADT/StringExtras.h>

#include "compiler/emulation/emulate.h"
#include "compiler/support/ir_conversions.h"
#include "compiler/support/text.h"

namespace kirc::host {
namespace {

namespace id = llvm::Intrinsic;
using llvm::StringRef;
using llvm::Value;

struct PtxType {
  llvm::Type* type = nullptr;
  bool is_signed = false;
};

PtxType read_type(llvm::IRBuilder<>& builder, StringRef name) {
  if (name == "f16") return {builder.getHalfTy()};
  if (name == "bf16") return {builder.getBFloatTy()};
  if (name == "f32") return {builder.getFloatTy()};
  if (name == "f64") return {builder.getDoubleTy()};
  const bool is_signed = name.consume_front("s");
  unsigned bits = 0;
  if ((!is_signed && !name.consume_front("u")) || name.getAsInteger(10, bits) ||
      !llvm::is_contained({8U, 16U, 32U, 64U}, bits))
    return {};
  return {builder.getIntNTy(bits), is_signed};
}

struct Rounding {
  StringRef name;
  llvm::RoundingMode mode;
  id::ID to_whole;
};

constexpr auto roundings = std::to_array<Rounding>({
    {"rn", llvm::RoundingMode::NearestTiesToEven, id::roundeven},
    {"rz", llvm::RoundingMode::TowardZero, id::trunc},
    {"rm", llvm::RoundingMode::TowardNegative, id::floor},
    {"rp", llvm::RoundingMode::TowardPositive, id::ceil},
});

struct Cvt {
  PtxType to;
  PtxType from;
  Rounding rounding = roundings[0];
  bool to_whole = false;  // rni and its like
  bool flushes = false;
  bool saturates = false;
};

std::optional<Cvt> read_cvt(llvm::IRBuilder<>& builder, StringRef name) {
  auto parts = llvm::to_vector(llvm::split(name, '.'));
  if (parts.size() < 3) return std::nullopt;
  Cvt cvt{.to = read_type(builder, parts[parts.size() - 2]), .from = read_type(builder, parts.back())};
  if (cvt.to.type == nullptr || cvt.from.type == nullptr) return std::nullopt;
  for (StringRef modifier : llvm::ArrayRef(parts).drop_front().drop_back(2)) {
    cvt.flushes |= modifier == "ftz";
    cvt.saturates |= modifier == "sat";
    if (modifier == "ftz" || modifier == "sat") continue;
    cvt.to_whole = modifier.consume_back("i");
    const auto* rounding = std::ranges::find(roundings, modifier, &Rounding::name);
    if (rounding == roundings.end()) return std::nullopt;
    cvt.rounding = *rounding;
  }
  return cvt;
}

// A register may be wider than its value, and of the other kind.
Value* resize(llvm::IRBuilder<>& builder, Value* value, llvm::Type* type, bool is_signed) {
  const auto bits_of = [&](llvm::Type* own) { return builder.getIntNTy(own->getPrimitiveSizeInBits()); };
  if (value->getType() == type) return value;
  Value* bits = builder.CreateBitCast(value, bits_of(value->getType()));
  return builder.CreateBitCast(builder.CreateIntCast(bits, bits_of(type), is_signed), type);
}

// Only f32 is flushed.
Value* flush(llvm::IRBuilder<>& builder, const Cvt& cvt, Value* value) {
  if (!cvt.flushes || !value->getType()->isFloatTy()) return value;
  return builder.CreateSelect(builder.createIsFPClass(value, llvm::fcSubnormal),
                              builder.CreateCopySign(llvm::ConstantFP::getZero(value->getType()), value),
                              value);
}

Value* between_integers(llvm::IRBuilder<>& builder, const Cvt& cvt, Value* value) {
  constexpr unsigned room = 128;  // for both signed and unsigned values
  value = builder.CreateIntCast(value, builder.getIntNTy(room), cvt.from.is_signed);
  if (cvt.saturates) {
    const unsigned width = cvt.to.type->getIntegerBitWidth();
    const llvm::APInt most = llvm::APInt::getLowBitsSet(room, cvt.to.is_signed ? width - 1 : width);
    value = builder.CreateBinaryIntrinsic(id::smin, value, builder.getInt(most));
    value = builder.CreateBinaryIntrinsic(id::smax, value,
                                          builder.getInt(cvt.to.is_signed ? ~most : llvm::APInt(room, 0)));
  }
  return builder.CreateTrunc(value, cvt.to.type);
}

// For a 16-bit result it gives an f64 that is rounded to odd, so that the second rounding is as a first.
Value* from_integer(llvm::IRBuilder<>& builder, const Cvt& cvt, Value* value) {
  value = builder.CreateIntCast(value, builder.getInt64Ty(), cvt.from.is_signed);
  const auto rounded = [&](llvm::Type* type, StringRef mode) {
    const std::string name =
        cat(cvt.from.is_signed ? "ll2" : "ull2", type->isFloatTy() ? "f." : "d.", mode.str());
    return emulate_instruction(builder, name, type, value);
  };
  if (!cvt.to.type->is16bitFPTy()) return rounded(cvt.to.type, cvt.rounding.name);
  if (cvt.to.type->isHalfTy() || !cvt.from.type->isIntegerTy(64))  // exact, or far beyond any f16
    return rounded(builder.getDoubleTy(), "rn");
  Value* below = rounded(builder.getDoubleTy(), "rm");
  Value* is_odd =
      builder.CreateTrunc(builder.CreateBitCast(below, builder.getInt64Ty()), builder.getInt1Ty());
  return builder.CreateSelect(is_odd, below, rounded(builder.getDoubleTy(), "rp"));
}

Value* convert(llvm::IRBuilder<>& builder, const Cvt& cvt, Value* value) {
  llvm::Type* type = cvt.to.type;
  if (cvt.from.type->isIntegerTy()) {
    if (type->isIntegerTy()) return between_integers(builder, cvt, value);
    value = from_integer(builder, cvt, value);
  } else {
    value = cvt.from.type->is16bitFPTy() ? builder.CreateFPExt(value, builder.getFloatTy())
                                         : flush(builder, cvt, value);
    if (cvt.to_whole) value = builder.CreateUnaryIntrinsic(cvt.rounding.to_whole, value);
    if (type->isIntegerTy()) return truncate_to_integer(builder, value, type, cvt.to.is_signed);
  }
  const bool narrows = type->getScalarSizeInBits() < value->getType()->getScalarSizeInBits();
  value = flush(
      builder, cvt,
      narrows ? narrow_float(builder, value, type, cvt.rounding.mode) : builder.CreateFPExt(value, type));
  if (!cvt.saturates) return value;
  Value* zero = llvm::ConstantFP::getZero(type);
  Value* one = llvm::ConstantFP::get(type, 1);
  value = builder.CreateSelect(builder.CreateFCmpOGT(value, zero), value, zero);
  return builder.CreateSelect(builder.CreateFCmpOLT(value, one), value, one);
}

bool is_number(const llvm::Type* type) { return type->isIntegerTy() || type->isFloatingPointTy(); }

}  // namespace

Value* emulate_cvt(llvm::IRBuilder<>& builder, StringRef name, llvm::Type* result, Value* operand) {
  const std::optional<Cvt> cvt = read_cvt(builder, name);
  if (!cvt || operand == nullptr || !is_number(operand->getType()) ||
      (result != nullptr && !is_number(result)))
    return nullptr;
  Value* value = convert(builder, *cvt, resize(builder, operand, cvt->from.type, cvt->from.is_signed));
  return result == nullptr ? value : resize(builder, value, result, cvt->to.is_signed);
}

}  // namespace kirc::host

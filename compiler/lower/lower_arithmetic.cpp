// Operators and conversions.
#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_conversions.h"

namespace kirc::lowering {

using kir::BinaryOp;

Leaves FunctionLowering::lower(const kir::Unary& node, const kir::Expr& expr) {
  Leaves leaves = lower(*node.operand);
  if (node.op == kir::UnaryOp::Plus) return leaves;
  for (Value*& leaf : leaves) {
    if (node.op != kir::UnaryOp::Negate) {
      leaf = builder_.CreateNot(leaf);
    } else {
      leaf = leaf->getType()->isIntegerTy()
                 ? builder_.CreateNeg(leaf, "", must_not_overflow(expr.type->lane()))
                 : builder_.CreateFNeg(leaf);
    }
  }
  return leaves;
}

Leaves FunctionLowering::lower(const kir::Binary& node, const kir::Expr& /*expr*/) {
  const TypeRef type = node.left->type;
  const TypeRef lane = type->lane();
  const Leaves a = lower(*node.left);
  const Leaves b = lower(*node.right);
  if (type->is_complex()) return complex_operation(node.op, a, b);
  Leaves result;
  if (lane->is_half() && node.op != BinaryOp::Divide && !is_comparison(node.op)) {
    for (size_t at = 0; at + 1 < a.size(); at += 2) {  // the hardware does two at once
      Value* left = to_bits(llvm::ArrayRef(a).slice(at, 2));
      Value* pair = float_operation(node.op, left, to_bits(llvm::ArrayRef(b).slice(at, 2)));
      for (const uint32_t half : {0, 1})
        result.push_back(builder_.CreateExtractElement(pair, builder_.getInt32(half)));
    }
  }
  for (size_t at = result.size(); at < a.size(); ++at) {
    result.push_back(is_comparison(node.op) ? compare(node.op, a[at], b[at], lane)
                     : is_shift(node.op)    ? shift(node.op, a[at], b[0], lane)
                     : lane->is_float()     ? float_operation(node.op, a[at], b[at])
                                            : integer_operation(node.op, a[at], b[at], lane));
  }
  return result;
}

llvm::Value* FunctionLowering::compare(BinaryOp op, Value* a, Value* b, TypeRef type) {
  using Cmp = llvm::CmpInst;
  struct Predicates {
    Cmp::Predicate for_floats, for_signed, for_unsigned;
  };
  // In the order of BinaryOp. Only `!=` holds for NaN.
  constexpr auto table = std::to_array<Predicates>({
      {Cmp::FCMP_OEQ, Cmp::ICMP_EQ, Cmp::ICMP_EQ},
      {Cmp::FCMP_UNE, Cmp::ICMP_NE, Cmp::ICMP_NE},
      {Cmp::FCMP_OLT, Cmp::ICMP_SLT, Cmp::ICMP_ULT},
      {Cmp::FCMP_OLE, Cmp::ICMP_SLE, Cmp::ICMP_ULE},
      {Cmp::FCMP_OGT, Cmp::ICMP_SGT, Cmp::ICMP_UGT},
      {Cmp::FCMP_OGE, Cmp::ICMP_SGE, Cmp::ICMP_UGE},
  });
  const Predicates& row = table[static_cast<size_t>(op) - static_cast<size_t>(BinaryOp::Equal)];
  if (!type->is_float())
    return builder_.CreateICmp(type->is_signed() ? row.for_signed : row.for_unsigned, a, b);
  a = widen_half(a);
  return builder_.CreateFCmp(row.for_floats, a, widen_half(b));
}

bool FunctionLowering::must_not_overflow(TypeRef type) const {
  return type->is_signed() && !module_.options().arithmetic.integers_wrap;
}

llvm::Value* FunctionLowering::integer_operation(BinaryOp op, Value* a, Value* b, TypeRef type) {
  // The builder would fold an overflow away before the checker saw it.
  if (module_.options().for_checker && llvm::isa<llvm::Constant>(a)) a = builder_.CreateFreeze(a);
  switch (op) {
    case BinaryOp::Add: return builder_.CreateAdd(a, b, "", false, must_not_overflow(type));
    case BinaryOp::Subtract: return builder_.CreateSub(a, b, "", false, must_not_overflow(type));
    case BinaryOp::Multiply: return builder_.CreateMul(a, b, "", false, must_not_overflow(type));
    case BinaryOp::BitAnd: return builder_.CreateAnd(a, b);
    case BinaryOp::BitOr: return builder_.CreateOr(a, b);
    case BinaryOp::BitXor: return builder_.CreateXor(a, b);
    default: return integer_division(op, a, b, type);
  }
}

// Floors, and gives 0 for a divisor of 0. LLVM's own division never sees a divisor that it cannot take.
llvm::Value* FunctionLowering::integer_division(BinaryOp op, Value* a, Value* b, TypeRef type) {
  const bool wants_quotient = op == BinaryOp::FloorDivide;
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(b);
      known != nullptr && known->getValue().isPowerOf2() && !known->isNegative()) {
    if (!wants_quotient) return builder_.CreateAnd(a, known->getValue() - 1);
    return builder_.CreateBinOp(type->is_signed() ? llvm::Instruction::AShr : llvm::Instruction::LShr, a,
                                llvm::ConstantInt::get(a->getType(), known->getValue().logBase2()));
  }
  Value* zero = llvm::Constant::getNullValue(a->getType());
  Value* one = llvm::ConstantInt::get(a->getType(), 1);
  Value* by_zero = builder_.CreateIsNull(b);
  if (!type->is_signed()) {
    Value* divisor = builder_.CreateSelect(by_zero, one, b);
    return wants_quotient ? builder_.CreateSelect(by_zero, zero, builder_.CreateUDiv(a, divisor))
                          : builder_.CreateURem(a, divisor);
  }
  Value* by_minus_one = builder_.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(a->getType()));
  Value* is_special = builder_.CreateOr(by_zero, by_minus_one);
  Value* divisor = builder_.CreateSelect(is_special, one, b);
  Value* remainder = builder_.CreateSRem(a, divisor);
  Value* signs_differ = builder_.CreateIsNeg(builder_.CreateXor(remainder, b));
  Value* rounded_up = builder_.CreateAnd(signs_differ, builder_.CreateIsNotNull(remainder));
  if (!wants_quotient) return builder_.CreateSelect(rounded_up, builder_.CreateAdd(remainder, b), remainder);
  Value* quotient = builder_.CreateSDiv(a, divisor);
  quotient = builder_.CreateSub(quotient, builder_.CreateZExt(rounded_up, a->getType()));
  Value* negated =
      builder_.CreateNeg(builder_.CreateSelect(by_minus_one, a, zero), "", must_not_overflow(type));
  return builder_.CreateSelect(is_special, negated, quotient);
}

// A negative count is a large one.
llvm::Value* FunctionLowering::shift(BinaryOp op, Value* value, Value* count, TypeRef type) {
  Value* in_range = builder_.CreateICmpULT(count, llvm::ConstantInt::get(count->getType(), type->bits()));
  Value* amount = builder_.CreateZExtOrTrunc(count, value->getType());
  if (op == BinaryOp::ShiftRight && type->is_signed()) {
    return builder_.CreateAShr(
        value,
        builder_.CreateSelect(in_range, amount, llvm::ConstantInt::get(value->getType(), type->bits() - 1)));
  }
  Value* zero = llvm::Constant::getNullValue(value->getType());
  if (in_range == builder_.getFalse()) return zero;
  Value* shifted =
      op == BinaryOp::ShiftLeft ? builder_.CreateShl(value, amount) : builder_.CreateLShr(value, amount);
  return in_range == builder_.getTrue() ? shifted : builder_.CreateSelect(in_range, shifted, zero);
}

// Under fastmath, or when the module's arithmetic asks for it, lets an f32 operation use the hardware's
// approximation.
llvm::Value* FunctionLowering::approximate(Value* operation, bool is_asked_for) const {
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(operation);
  if ((fastmath_ || is_asked_for) && instruction != nullptr && operation->getType()->isFloatTy())
    instruction->setHasApproxFunc(true);
  return operation;
}

llvm::Value* FunctionLowering::widen_half(Value* value) {
  return value->getType()->is16bitFPTy() ? builder_.CreateFPExt(value, builder_.getFloatTy()) : value;
}

llvm::Value* FunctionLowering::float_operation(BinaryOp op, Value* a, Value* b) {
  if (op == BinaryOp::Divide) {
    // f32 has over twice the digits of a 16-bit float, so rounding twice gives what rounding once would.
    Value* dividend = widen_half(a);
    return builder_.CreateFPTrunc(approximate(builder_.CreateFDiv(dividend, widen_half(b))), a->getType());
  }
  // Inserted even for constants: a folded product could not be fused, and would round differently.
  return builder_.Insert(llvm::BinaryOperator::Create(op == BinaryOp::Add        ? llvm::Instruction::FAdd
                                                      : op == BinaryOp::Subtract ? llvm::Instruction::FSub
                                                                                 : llvm::Instruction::FMul,
                                                      a, b));
}

Leaves FunctionLowering::complex_operation(BinaryOp op, const Leaves& a, const Leaves& b) {
  if (is_comparison(op)) {
    Value* same_real = builder_.CreateFCmpOEQ(a[0], b[0]);
    Value* equal = builder_.CreateAnd(same_real, builder_.CreateFCmpOEQ(a[1], b[1]));
    return {op == BinaryOp::Equal ? equal : builder_.CreateNot(equal)};
  }
  if (op != BinaryOp::Multiply) return {float_operation(op, a[0], b[0]), float_operation(op, a[1], b[1])};
  const Leaves products{float_operation(op, a[0], b[0]), float_operation(op, a[1], b[1]),
                        float_operation(op, a[0], b[1]), float_operation(op, a[1], b[0])};
  return {float_operation(BinaryOp::Subtract, products[0], products[1]),
          float_operation(BinaryOp::Add, products[2], products[3])};
}

Leaves FunctionLowering::lower(const kir::Convert& node, const kir::Expr& expr) {
  Leaves leaves = lower(*node.operand);
  const TypeRef from = node.operand->type;
  const TypeRef to = expr.type;
  if (to->is(TypeKind::Array)) return leaves;
  for (Value*& leaf : leaves)
    leaf =
        convert(leaf, from->members.empty() ? from : from->element, to->members.empty() ? to : to->element);
  if (from->is_complex() && !to->is_complex()) return {builder_.CreateOr(leaves[0], leaves[1])};
  if (to->is_complex() && !from->is_complex())
    leaves.push_back(llvm::Constant::getNullValue(leaves[0]->getType()));
  return leaves;
}

llvm::Value* FunctionLowering::convert(Value* value, TypeRef from, TypeRef to) {
  if (from == to) return value;
  if (from->is_half()) return convert(widen_half(value), module_.types().of(Scalar::F32), to);
  if (to->is_half()) return to_half(value, from, to);
  llvm::Type* type = module_.scalar_type(to);
  if (to->is(TypeKind::Bool))
    return compare(BinaryOp::NotEqual, value, llvm::Constant::getNullValue(value->getType()), from);
  if (!from->is_float()) {
    if (!to->is_float()) return builder_.CreateIntCast(value, type, from->is_signed());
    return from->is_signed() ? builder_.CreateSIToFP(value, type) : builder_.CreateUIToFP(value, type);
  }
  if (to->is_float()) return builder_.CreateFPCast(value, type);
  if (module_.options().arithmetic.ptx_conversions) {
    llvm::Type* wide = builder_.getIntNTy(std::max(to->bits(), 16));  // as for Numba's bytes
    return builder_.CreateTrunc(truncate_in_one_step(builder_, value, wide, to->is_signed()), type);
  }
  return builder_.CreateIntrinsic(
      type, to->is_signed() ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat, {value});
}

// Every backend converts f32 to a 16-bit float correctly. On the way there, a step that loses digits rounds
// to odd, which keeps a value that is just beside a tie from becoming one.
llvm::Value* FunctionLowering::to_half(Value* value, TypeRef from, TypeRef to) {
  const TypeRef f32 = module_.types().of(Scalar::F32);
  const TypeRef f64 = module_.types().of(Scalar::F64);
  if (from->is(TypeKind::Int) && from->size >= 4 &&
      to->scalar == Scalar::BF16) {  // f16 overflows before f32 rounds
    if (from->size == 8) {
      constexpr uint64_t low_bits = 0x7FF;  // those that f64 can lose
      Value* sticky = builder_.CreateAdd(builder_.CreateAnd(value, low_bits), builder_.getInt64(low_bits));
      Value* shortened = builder_.CreateAnd(builder_.CreateOr(value, sticky), ~low_bits);
      Value* shifted =
          builder_.CreateAdd(value, builder_.getInt64(from->is_signed() ? uint64_t{1} << 52 : 0));
      value = builder_.CreateSelect(builder_.CreateICmpULT(shifted, builder_.getInt64(uint64_t{1} << 53)),
                                    value, shortened);
    }
    return to_half(convert(value, from, f64), f64, to);
  }
  Value* single = convert(value, from, f32);
  if (from == f64) {
    Value* bits = builder_.CreateBitCast(single, builder_.getInt32Ty());
    Value* wanted = builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value);
    Value* got = builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, convert(single, f32, f64));
    Value* truncated =
        builder_.CreateSub(bits, builder_.CreateZExt(builder_.CreateFCmpOGT(got, wanted), bits->getType()));
    Value* odd = builder_.CreateOr(truncated,
                                   builder_.CreateZExt(builder_.CreateFCmpONE(got, wanted), bits->getType()));
    single = builder_.CreateBitCast(odd, single->getType());
  }
  return builder_.CreateFPTrunc(single, module_.scalar_type(to));
}

}  // namespace kirc::lowering

// Indexing, slicing and the other views.
#include <limits>

#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"

namespace kirc::lowering {

ArrayValue ArrayValue::from(llvm::ArrayRef<llvm::Value*> leaves) {
  const size_t rank = leaves.size() / 2;
  return {leaves[0], Leaves(leaves.slice(1, rank)), Leaves(leaves.take_back(rank))};
}

Leaves ArrayValue::leaves() const {
  Leaves all{data};
  all.append(shape);
  all.append(strides);
  return all;
}

// The checker reports every overflow of an `nsw` operation, and these are not the user's.
llvm::Value* FunctionLowering::multiply_offsets(Value* a, Value* b) {
  if (b == builder_.getInt64(1)) return a;
  return builder_.CreateMul(a, b, "", false, !module_.options().for_checker);
}

llvm::Value* FunctionLowering::product(llvm::ArrayRef<Value*> factors) {
  Value* result = builder_.getInt64(1);
  for (Value* factor : factors) result = multiply_offsets(factor, result);
  return result;
}

ArrayValue FunctionLowering::contiguous_array(Value* data, Leaves shape, TypeRef type) {
  const size_t rank = shape.size();
  Leaves strides(rank, builder_.getInt64(type->element->size));
  for (size_t step = 1; step < rank; ++step) {
    const bool is_c = type->array.layout == Layout::C;
    const size_t faster = is_c ? rank - step : step - 1;
    strides[is_c ? faster - 1 : step] = multiply_offsets(shape[faster], strides[faster]);
  }
  return {data, std::move(shape), std::move(strides)};
}

ArrayValue FunctionLowering::fixed_array(Value* data, TypeRef type) {
  Leaves shape;
  for (const int64_t extent : type->array.extents) shape.push_back(builder_.getInt64(extent));
  return contiguous_array(data, shape, type);
}

Leaves FunctionLowering::declared_array(const kir::Variable& array) {
  if (array.kind == kir::VariableKind::DynamicShared) {
    Value* bytes = read_register("dynamic_smem_size", "");
    return contiguous_array(module_.array_address(array),
                            {builder_.CreateUDiv(bytes, builder_.getInt64(array.type->element->size))},
                            array.type)
        .leaves();
  }
  if (array.kind != kir::VariableKind::Local)
    return fixed_array(module_.array_address(array), array.type).leaves();
  llvm::AllocaInst* memory = new_alloca(llvm::ArrayType::get(builder_.getInt8Ty(), array.type->size),
                                        array_alignment(array), array.name);
  memory->setMetadata(ir::array_metadata, module_.describe_array(array));
  memory->setDebugLoc(builder_.getCurrentDebugLocation());
  call_named(builder_, ir::declare_local, builder_.getVoidTy(), {memory});
  return fixed_array(memory, array.type).leaves();
}

std::string FunctionLowering::name_of(const kir::Expr& array) const {
  constexpr size_t longest = 60;
  if (source_.is_library) return "a builtin's array argument";
  const auto* read = array.as<kir::Read>();
  if (read != nullptr && !read->variable->name.empty()) return quote(read->variable->name);
  const std::string_view text = module_.sources().text(array.span);
  return quote(text.substr(0, std::min(longest, text.find('\n'))));
}

bool FunctionLowering::checks_bounds(const kir::Expr& indexed) const {
  const BoundsChecks checks = module_.options().bounds_checks;
  const auto* read = indexed.as<kir::Read>();
  const bool is_argument = source_.kind == kir::FunctionKind::Kernel && read != nullptr &&
                           read->variable->kind == kir::VariableKind::Parameter &&
                           indexed.type->is(TypeKind::Array);
  return checks == BoundsChecks::All || (checks == BoundsChecks::ExceptOnArguments && !is_argument);
}

// The index as an i64 from 0. `axis` is negative for a tuple or vector.
llvm::Value* FunctionLowering::lower_index(const kir::Expr& index, Value* extent, const kir::Expr& indexed,
                                           int axis) {
  Value* given = builder_.CreateIntCast(lower_scalar(index), builder_.getInt64Ty(), index.type->is_signed());
  Value* wrapped = given;
  if (index.type->is_signed() && !(index.integer() >= 0)) {
    Value* is_negative = builder_.CreateIsNeg(given);
    wrapped = builder_.CreateSelect(is_negative, builder_.CreateAdd(given, extent), given);
  }
  if (checks_bounds(indexed)) {
    fail_unless(builder_.CreateICmpULT(wrapped, extent),
                index.type->is_signed() ? FailureKind::Index : FailureKind::UnsignedIndex,
                axis < 0 ? name_of(indexed) : cat("axis ", axis, " of ", name_of(indexed)), given, extent);
  }
  return wrapped;
}

// As an i64. A u64 too large for that becomes the largest i64.
llvm::Value* FunctionLowering::wide_integer(const kir::Expr& expr) {
  Value* value = builder_.CreateIntCast(lower_scalar(expr), builder_.getInt64Ty(), expr.type->is_signed());
  if (expr.type->scalar != Scalar::U64) return value;
  return builder_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, value,
                                        builder_.getInt64(std::numeric_limits<int64_t>::max()));
}

// Python's rule: count from the end if negative, then clamp to [0, extent], or going backward to one less.
llvm::Value* FunctionLowering::slice_bound(const kir::Expr* bound, Value* extent, Value* backward,
                                           Value* missing) {
  if (bound == nullptr) return missing;
  Value* given = wide_integer(*bound);
  Value* lowest = builder_.CreateSExt(backward, builder_.getInt64Ty());
  Value* from_end =
      builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, builder_.CreateAdd(given, extent), lowest);
  Value* from_start =
      builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, given, builder_.CreateAdd(extent, lowest));
  return builder_.CreateSelect(builder_.CreateIsNeg(given), from_end, from_start);
}

// An element comes back as an array of no axes.
ArrayValue FunctionLowering::subscript(const kir::Index& index) {
  const TypeRef type = index.array->type;
  const ArrayValue array = ArrayValue::from(lower(*index.array));
  const TypeRef i64 = module_.types().of(Scalar::I64);
  Value* zero = builder_.getInt64(0);
  Value* one = builder_.getInt64(1);
  ArrayValue view{};
  Leaves firsts;
  for (const auto& [axis, subscript] : llvm::enumerate(index.subscripts)) {
    Value* extent = array.shape[axis];
    if (!subscript.is_slice) {
      firsts.push_back(lower_index(*subscript.start, extent, *index.array, static_cast<int>(axis)));
      continue;
    }
    Value* step = subscript.step != nullptr ? wide_integer(*subscript.step) : one;
    Value* backward = builder_.CreateIsNeg(step);
    const auto by_direction = [&](Value* if_backward, Value* if_forward) {
      return backward == builder_.getFalse() ? if_forward
                                             : builder_.CreateSelect(backward, if_backward, if_forward);
    };
    Value* start =
        slice_bound(subscript.start, extent, backward, by_direction(builder_.CreateSub(extent, one), zero));
    Value* stop = slice_bound(subscript.stop, extent, backward, by_direction(builder_.getInt64(-1), extent));
    Value* count = start == zero ? stop : builder_.CreateSub(stop, start);
    if (step != one)
      count = builder_.CreateNeg(
          integer_division(kir::BinaryOp::FloorDivide, builder_.CreateNeg(count), step, i64));
    view.shape.push_back(
        count == extent ? count : builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, zero));
    view.strides.push_back(step == one ? array.strides[axis] : builder_.CreateMul(array.strides[axis], step));
    firsts.push_back(start);
  }

  // A contiguous array is indexed in elements, by Horner's rule; any other in bytes.
  const bool is_exact = !module_.options().for_checker;
  Value* offset = zero;
  for (size_t step = 0; step < firsts.size(); ++step) {
    const size_t axis = type->array.layout == Layout::Fortran ? firsts.size() - 1 - step : step;
    Value* term = firsts[axis];
    if (type->array.layout == Layout::Any) {
      term = multiply_offsets(term, array.strides[axis]);
    } else if (offset != zero) {
      offset = multiply_offsets(offset, array.shape[axis]);
    }
    offset = offset == zero ? term : builder_.CreateAdd(offset, term, "", false, is_exact);
  }
  llvm::Type* unit =
      llvm::ArrayType::get(builder_.getInt8Ty(), type->array.layout == Layout::Any ? 1 : type->element->size);
  // An empty view may start outside the array.
  view.data = builder_.CreateGEP(
      unit, array.data, offset, "",
      view.shape.empty() ? llvm::GEPNoWrapFlags::inBounds() : llvm::GEPNoWrapFlags::none());
  return view;
}

Leaves FunctionLowering::lower(const kir::Index& index, const kir::Expr& expr) {
  return expr.type->is(TypeKind::Array) ? subscript(index).leaves() : load(place_of(expr));
}

Leaves FunctionLowering::reshape(const kir::ArrayQuery& query, const ArrayValue& array, TypeRef type) {
  Value* size = product(array.shape);
  Leaves shape;
  for (const kir::Expr* extent : query.extents) {
    shape.push_back(extent != nullptr
                        ? builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, lower_scalar(*extent),
                                                         builder_.getInt64(0))
                        : builder_.getInt64(1));
  }
  if (const auto inferred = std::ranges::find(query.extents, nullptr); inferred != query.extents.end()) {
    shape[inferred - query.extents.begin()] =
        integer_division(kir::BinaryOp::FloorDivide, size, product(shape), module_.types().of(Scalar::U64));
  }
  if (checks_bounds(*query.array)) {
    Value* wanted = product(shape);
    fail_unless(builder_.CreateICmpULE(wanted, size), FailureKind::Reshape, name_of(*query.array), wanted,
                size);
  }
  return contiguous_array(array.data, shape, type).leaves();
}

Leaves FunctionLowering::lower(const kir::ArrayQuery& query, const kir::Expr& expr) {
  ArrayValue array = ArrayValue::from(lower(*query.array));
  switch (query.op) {
    case kir::ArrayOp::Shape: return array.shape;
    case kir::ArrayOp::Strides: return array.strides;
    case kir::ArrayOp::Size: return {product(array.shape)};
    case kir::ArrayOp::Reshape: return reshape(query, array, expr.type);
    case kir::ArrayOp::Transpose:
      std::ranges::reverse(array.shape);
      std::ranges::reverse(array.strides);
      break;
    case kir::ArrayOp::Component:
      array.data = builder_.CreatePtrAdd(array.data, builder_.getInt64(query.offset));
      break;
    case kir::ArrayOp::Reinterpret:
      if (const int64_t old_size = query.array->type->element->size; old_size != expr.type->element->size) {
        array.strides.back() = builder_.getInt64(expr.type->element->size);
        array.shape.back() = builder_.CreateUDiv(
            multiply_offsets(array.shape.back(), builder_.getInt64(old_size)), array.strides.back());
      }
      break;
  }
  return array.leaves();
}

}  // namespace kirc::lowering

#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_helpers.h"

namespace kirc::lowering {

Leaves FunctionLowering::lower(const kir::Expr& expr) {
  const llvm::DebugLoc outer = builder_.getCurrentDebugLocation();
  if (expr.as<kir::Constant>() == nullptr) locate(expr.span);
  Leaves leaves = std::visit([&](const auto& node) { return lower(node, expr); }, expr.node);
  builder_.SetCurrentDebugLocation(outer);
  return leaves;
}

Leaves FunctionLowering::lower_all(std::span<const kir::Expr* const> expressions) {
  Leaves leaves;
  for (const kir::Expr* expr : expressions) leaves.append(lower(*expr));
  return leaves;
}

Leaves FunctionLowering::lower(const kir::Constant& constant, const kir::Expr& expr) {
  const auto leaves = module_.constant(constant.value, expr.type);
  return {leaves.begin(), leaves.end()};
}

Leaves FunctionLowering::lower(const kir::Zero& /*zero*/, const kir::Expr& expr) {
  Leaves zeros(llvm::map_range(module_.leaf_types(expr.type), llvm::Constant::getNullValue));
  if (!expr.type->is(TypeKind::Array) || expr.type->array.layout == Layout::Any) return zeros;
  // With the unit stride that every other value of the variable has, that stride stays a constant.
  return contiguous_array(zeros[0], ArrayValue::from(zeros).shape, expr.type).leaves();
}

Leaves FunctionLowering::lower(const kir::Read& read, const kir::Expr& expr) {
  if (read.variable->kind == kir::VariableKind::ConstantArray) return declared_array(*read.variable);
  return has_place(expr) ? load(place_of(expr)) : values_.at(read.variable);
}

Leaves FunctionLowering::lower(const kir::Conditional& node, const kir::Expr& /*expr*/) {
  Value* condition = lower_scalar(*node.condition);
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition))
    return lower(known->isOne() ? *node.then : *node.otherwise);
  llvm::BasicBlock* then = new_block("then");
  llvm::BasicBlock* otherwise = new_block("else");
  llvm::BasicBlock* end = new_block("endif");
  builder_.CreateCondBr(condition, then, otherwise);
  const auto lower_branch = [&](llvm::BasicBlock*& block, const kir::Expr& value) {
    start_block(block);
    Leaves leaves = lower(value);
    block = builder_.GetInsertBlock();
    builder_.CreateBr(end);
    return leaves;
  };
  const Leaves then_leaves = lower_branch(then, *node.then);
  const Leaves otherwise_leaves = lower_branch(otherwise, *node.otherwise);
  start_block(end);
  Leaves merged;
  for (const auto& [a, b] : llvm::zip_equal(then_leaves, otherwise_leaves)) {
    llvm::PHINode* phi = builder_.CreatePHI(a->getType(), 2);
    phi->addIncoming(a, then);
    phi->addIncoming(b, otherwise);
    merged.push_back(phi);
  }
  return merged;
}

Leaves FunctionLowering::lower(const kir::Bind& node, const kir::Expr& /*expr*/) {
  bind(*node.variable, lower(*node.value));
  return lower(*node.body);
}

Leaves FunctionLowering::lower(const kir::BitCast& node, const kir::Expr& expr) {
  Leaves leaves = lower(*node.operand);
  if (expr.type->is(TypeKind::Array)) {
    Value* most = builder_.getInt64(std::numeric_limits<int64_t>::max() / expr.type->element->size);
    return contiguous_array(builder_.CreateIntToPtr(leaves[0], builder_.getPtrTy()), {most}, expr.type)
        .leaves();
  }
  if (!expr.type->is_loose_vector()) return from_bits(to_bits(leaves), expr.type);
  for (Value*& leaf : leaves) leaf = from_bits(leaf, expr.type->element)[0];
  return leaves;
}

Leaves FunctionLowering::lower(const kir::Aggregate& node, const kir::Expr& /*expr*/) {
  return lower_all(node.members);
}

Leaves FunctionLowering::lower(const kir::Extract& node, const kir::Expr& expr) {
  const bool is_field = node.base->type->is(TypeKind::Record);
  if (!is_field && !has_place(expr))
    return Leaves(member_leaves(node.base->type, lower(*node.base), node.index));
  const Place member = member_of(place_of(*node.base), node.index);
  return is_field && expr.type->is(TypeKind::Array) ? fixed_array(member.address, expr.type).leaves()
                                                    : load(member);
}

Leaves FunctionLowering::lower(const kir::Select& node, const kir::Expr& expr) {
  if (kir::is_in_memory(&expr)) return load(place_of(expr));
  const Leaves all = lower(*node.base);
  const size_t count = node.base->type->members.size();
  const size_t width = all.size() / count;
  Value* index = lower_index(*node.index, builder_.getInt64(count), *node.base, -1);
  Leaves chosen(all.begin(), all.begin() + width);
  for (size_t member = 1; member < count; ++member) {
    Value* is_this_one = builder_.CreateICmpEQ(index, builder_.getInt64(member));
    for (size_t leaf = 0; leaf < width; ++leaf)
      chosen[leaf] = builder_.CreateSelect(is_this_one, all[(member * width) + leaf], chosen[leaf]);
  }
  return chosen;
}

Leaves FunctionLowering::lower(const kir::ElementView& node, const kir::Expr& expr) {
  return fixed_array(place_of(*node.place).address, expr.type).leaves();
}

// Numbers look as they do in Numba. Every argument takes 8 bytes.
void FunctionLowering::format_value(TypeRef type, llvm::ArrayRef<Value*> leaves, std::string& format,
                                    Leaves& arguments) {
  if (type->is(TypeKind::Bool)) {
    format += "%s";
    arguments.push_back(builder_.CreateSelect(leaves[0], module_.string("True"), module_.string("False")));
  } else if (type->is(TypeKind::Int)) {
    format += type->is_signed() ? "%lld" : "%llu";
    arguments.push_back(builder_.CreateIntCast(leaves[0], builder_.getInt64Ty(), type->is_signed()));
  } else if (type->is_scalar()) {
    format += type->is_complex() ? "(%f%+fj)" : "%f";
    for (Value* part : leaves)
      arguments.push_back(builder_.CreateFPExt(widen_half(part), builder_.getDoubleTy()));
  } else {
    for (size_t at = 0; at < type->members.size(); ++at) {
      format += at == 0 ? "(" : ", ";
      format_value(type->members[at].type, member_leaves(type, leaves, at), format, arguments);
    }
    format += type->members.size() == 1 ? ",)" : ")";
  }
}

Leaves FunctionLowering::lower(const kir::Print& print, const kir::Expr& /*expr*/) {
  std::string format;
  Leaves arguments;
  for (const auto& part : print.parts) {
    if (&part != print.parts.data()) format += ' ';
    if (const auto* const* value = std::get_if<const kir::Expr*>(&part)) {
      format_value((*value)->type, lower(**value), format, arguments);
      continue;
    }
    for (const char c : std::get<std::string>(part)) format.append(c == '%' ? 2 : 1, c);
  }
  const llvm::Align word(8);
  Value* buffer =
      new_alloca(llvm::ArrayType::get(builder_.getInt64Ty(), std::max<size_t>(arguments.size(), 1)), word);
  for (const auto& [at, argument] : llvm::enumerate(arguments)) {
    builder_.CreateAlignedStore(argument,
                                builder_.CreateConstInBoundsGEP1_64(builder_.getInt64Ty(), buffer, at), word);
  }
  call_named(builder_, "vprintf", builder_.getInt32Ty(), {module_.string(format + '\n'), buffer});
  return {};
}

Leaves FunctionLowering::lower(const kir::InlinePtx& node, const kir::Expr& expr) {
  const auto register_type = [&](llvm::Type* type) {
    return type->is16bitFPTy() ? builder_.getInt16Ty() : type;
  };
  Leaves operands = lower_all(node.operands);
  for (Value*& operand : operands)
    operand = builder_.CreateBitCast(operand, register_type(operand->getType()));
  const LeafTypes results = module_.leaf_types(expr.type);
  llvm::Type* registers =
      result_type(function_.getContext(), LeafTypes(llvm::map_range(results, register_type)));
  Leaves leaves =
      unpack_values(builder_, call_inline_ptx(builder_, node.text, registers, operands, AsmEffects::Any));
  for (const auto& [leaf, type] : llvm::zip_equal(leaves, results)) leaf = builder_.CreateBitCast(leaf, type);
  return leaves;
}

}  // namespace kirc::lowering

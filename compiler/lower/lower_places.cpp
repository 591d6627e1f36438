// Variables, and loading and storing values of any type.
#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_conventions.h"

namespace kirc::lowering {
namespace {

constexpr int64_t max_unrolled_bytes = 256;

// Whether it moves as one LLVM vector.
bool is_wide(const Place& place) {
  return place.type->is(TypeKind::Vector) && !place.is_variable && place.type->size == place.type->alignment;
}

bool may_change_arrays(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call == nullptr) return instruction.isAtomic();
  return call->mayWriteToMemory() && call->getCalledOperand()->getName() != llvm::StringRef(ir::fail);
}

}  // namespace

void FunctionLowering::bind(const kir::Variable& variable, const Leaves& value) {
  if (variable.kind != kir::VariableKind::Var && !variable.type->is(TypeKind::Record)) {
    values_[&variable] = value;
    return;
  }
  store(places_[&variable] = new_place(variable.type, variable.name), value);
}

llvm::AllocaInst* FunctionLowering::new_alloca(llvm::Type* type, llvm::Align alignment,
                                               std::string_view name) {
  return new llvm::AllocaInst(type, 0, nullptr, alignment, name, allocas_->end());
}

Place FunctionLowering::new_place(TypeRef type, std::string_view name) {
  Place place{.type = type, .alignment = llvm::Align(type->alignment), .is_variable = true};
  if (type->is(TypeKind::Tuple)) {
    for (const kir::TypeMember& member : type->members) place.parts.push_back(new_place(member.type, name));
  } else if (type->is(TypeKind::Array)) {
    const llvm::Align word(8);
    for (llvm::Type* leaf : module_.leaf_types(type)) {
      place.parts.push_back({leaf->isPointerTy() ? nullptr : module_.types().of(Scalar::I64),
                             new_alloca(leaf, word, name), word, true});
    }
  } else {
    llvm::Type* storage = type->members.empty() ? module_.memory_type(type)
                                                : llvm::ArrayType::get(builder_.getInt8Ty(), type->size);
    place.address = new_alloca(storage, place.alignment, name);
  }
  return place;
}

bool FunctionLowering::has_place(const kir::Expr& expr) const {
  const kir::Expr& whole = *kir::whole_of(&expr);
  const auto* read = whole.as<kir::Read>();
  return read != nullptr ? places_.contains(read->variable) : whole.as<kir::Index>() != nullptr;
}

// A value that has no place is copied to a new one.
Place FunctionLowering::place_of(const kir::Expr& expr) {
  if (!has_place(expr)) {
    Place copy = new_place(expr.type);
    store(copy, lower(expr));
    return copy;
  }
  if (const auto* read = expr.as<kir::Read>()) return places_.at(read->variable);
  if (const auto* member = expr.as<kir::Extract>()) return member_of(place_of(*member->base), member->index);
  if (const auto* element = expr.as<kir::Index>()) {
    return {expr.type, subscript(*element).data, llvm::Align(element->array->type->alignment)};
  }
  const auto& select = std::get<kir::Select>(expr.node);
  const Place whole = place_of(*select.base);
  const size_t count = whole.type->members.size();
  Value* index = lower_index(*select.index, builder_.getInt64(count), *select.base, -1);
  if (whole.type->is(TypeKind::Vector) && !whole.is_variable) {
    return {expr.type, builder_.CreateInBoundsGEP(module_.memory_type(expr.type), whole.address, index),
            llvm::commonAlignment(whole.alignment, expr.type->size)};
  }
  Place chosen = member_of(whole, 0);
  for (size_t at = 1; at < count; ++at) {
    Value* is_this_one = builder_.CreateICmpEQ(index, builder_.getInt64(at));
    chosen = choose_place(is_this_one, member_of(whole, at), chosen);
  }
  return chosen;
}

Place FunctionLowering::choose_place(Value* condition, const Place& then, const Place& otherwise) {
  Place chosen = then;
  chosen.alignment = std::min(then.alignment, otherwise.alignment);
  if (then.address != nullptr)
    chosen.address = builder_.CreateSelect(condition, then.address, otherwise.address);
  for (size_t at = 0; at < then.parts.size(); ++at)
    chosen.parts[at] = choose_place(condition, then.parts[at], otherwise.parts[at]);
  return chosen;
}

Place FunctionLowering::member_of(const Place& whole, size_t index) {
  const kir::TypeMember& member = whole.type->members[index];
  return whole.parts.empty() ? offset_place(whole, member.type, member.offset) : whole.parts[index];
}

Place FunctionLowering::offset_place(const Place& whole, TypeRef type, int64_t offset) {
  return {
      type,
      offset == 0 ? whole.address : builder_.CreateInBoundsPtrAdd(whole.address, builder_.getInt64(offset)),
      llvm::commonAlignment(whole.alignment, offset), whole.is_variable};
}

// Visits what one load or store moves, in the order of the leaves. A null type is an array's data pointer.
void FunctionLowering::for_each_scalar(const Place& place, llvm::function_ref<void(const Place&)> visit) {
  const TypeRef type = place.type;
  if (!place.parts.empty()) {
    for (const Place& part : place.parts) for_each_scalar(part, visit);
  } else if (type != nullptr && type->is(TypeKind::Array)) {
    for (int64_t offset = 0; offset < type->size; offset += type->element->size) {
      for_each_scalar(offset_place(place, type->element, offset), visit);
    }
  } else if (type == nullptr || type->members.empty() || is_wide(place)) {
    visit(place);
  } else {
    for (size_t at = 0; at < type->members.size(); ++at) for_each_scalar(member_of(place, at), visit);
  }
}

Leaves FunctionLowering::load(const Place& place) {
  Leaves leaves;
  for_each_scalar(place, [&](const Place& part) {
    const auto load_as = [&](llvm::Type* type) {
      return builder_.CreateAlignedLoad(type, part.address, part.alignment);
    };
    if (part.type == nullptr) {
      leaves.push_back(load_as(builder_.getPtrTy()));
    } else if (is_wide(part)) {
      leaves.append(from_bits(load_as(llvm::FixedVectorType::get(module_.scalar_type(part.type->element),
                                                                 part.type->members.size())),
                              part.type));
    } else {
      Value* value = load_as(module_.memory_type(part.type));
      leaves.push_back(part.type->is(TypeKind::Bool) ? builder_.CreateIsNotNull(value) : value);
    }
  });
  return leaves;
}

void FunctionLowering::store(const Place& place, llvm::ArrayRef<Value*> leaves) {
  for_each_scalar(place, [&](const Place& part) {
    const size_t count = part.type != nullptr && is_wide(part) ? part.type->members.size() : 1;
    builder_.CreateAlignedStore(to_bits(leaves.take_front(count)), part.address, part.alignment);
    leaves = leaves.drop_front(count);
  });
}

// A large record goes from memory to memory, not through a leaf for each element.
bool FunctionLowering::is_copied_in_place(const kir::Expr& value) const {
  return value.type->is(TypeKind::Record) && value.type->size > max_unrolled_bytes &&
         (has_place(value) || value.as<kir::Zero>() != nullptr);
}

// Without `from`, fills it with zeros. Padding is left alone.
void FunctionLowering::copy(const Place& to, const Place* from, bool backwards) {
  const TypeRef type = to.type;
  const auto copy_part = [&](const auto& part_of) {
    const Place source = from != nullptr ? part_of(*from) : Place();
    copy(part_of(to), from != nullptr ? &source : nullptr, backwards);
  };
  if (type->is(TypeKind::Record)) {
    const size_t count = type->members.size();
    for (size_t at = 0; at < count; ++at)
      copy_part([&](const Place& whole) { return member_of(whole, backwards ? count - 1 - at : at); });
  } else if (type->is(TypeKind::Array)) {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* loop = new_block("copy");
    builder_.CreateBr(loop);
    start_block(loop);
    llvm::PHINode* offset = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    Value* start =
        backwards ? builder_.CreateSub(builder_.getInt64(type->size - type->element->size), offset) : offset;
    copy_part([&](const Place& whole) {
      return Place{type->element, builder_.CreateInBoundsPtrAdd(whole.address, start),
                   llvm::commonAlignment(whole.alignment, type->element->size)};
    });
    Value* next = builder_.CreateNUWAdd(offset, builder_.getInt64(type->element->size));
    offset->addIncoming(builder_.getInt64(0), before);
    offset->addIncoming(next, builder_.GetInsertBlock());
    llvm::BasicBlock* done = new_block("copied");
    builder_.CreateCondBr(builder_.CreateICmpULT(next, builder_.getInt64(type->size)), loop, done);
    start_block(done);
  } else {
    store(to, from != nullptr
                  ? load(*from)
                  : Leaves(llvm::map_range(module_.leaf_types(type), llvm::Constant::getNullValue)));
  }
}

// A swap holds both of its records in a tuple.
bool FunctionLowering::holds_copy_in_place(const kir::Expr& value) const {
  const auto* tuple = value.type->is(TypeKind::Tuple) ? value.as<kir::Aggregate>() : nullptr;
  if (tuple == nullptr) return is_copied_in_place(value);
  return llvm::any_of(tuple->members, [&](const kir::Expr* member) { return holds_copy_in_place(*member); });
}

void FunctionLowering::initialise(const Place& variable, const kir::Expr& value) {
  if (!holds_copy_in_place(value)) return store(variable, lower(value));
  if (const auto* tuple = value.as<kir::Aggregate>()) {
    for (const auto& [part, member] : llvm::zip_equal(variable.parts, tuple->members))
      initialise(part, *member);
    return;
  }
  const Place source = has_place(value) ? place_of(value) : Place();
  copy(variable, source.type != nullptr ? &source : nullptr);
}

// The effect is that of reading the whole value, then finding the place, then writing.
void FunctionLowering::assign_in_place(const kir::Expr& place, const kir::Expr& value) {
  Place from = place_of(value);
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  llvm::BasicBlock* finding = new_block("place");
  start_block(finding);
  const Place to = place_of(place);
  llvm::BasicBlock* found = builder_.GetInsertBlock();
  const bool may_change =
      std::any_of(finding->getIterator(), function_.end(),
                  [](const llvm::BasicBlock& block) { return llvm::any_of(block, may_change_arrays); });
  builder_.SetInsertPoint(before);
  if (may_change && !from.is_variable) {
    const Place original = std::exchange(from, new_place(value.type));
    copy(from, &original);
  }
  builder_.CreateBr(finding);
  builder_.SetInsertPoint(found);
  if (to.is_variable || from.is_variable) return copy(to, &from);

  // Two views of one array may overlap in part.
  llvm::BasicBlock* forwards = new_block("forwards");
  llvm::BasicBlock* backwards = new_block("backwards");
  llvm::BasicBlock* done = new_block("assigned");
  Value* end = builder_.CreatePtrAdd(from.address, builder_.getInt64(value.type->size));
  Value* starts_later = builder_.CreateICmpUGT(to.address, from.address);
  builder_.CreateCondBr(builder_.CreateAnd(starts_later, builder_.CreateICmpULT(to.address, end)), backwards,
                        forwards);
  for (llvm::BasicBlock* direction : {forwards, backwards}) {
    start_block(direction);
    copy(to, &from, direction == backwards);
    builder_.CreateBr(done);
  }
  start_block(done);
}

// For any type but a record, whose members are reached through a place.
llvm::ArrayRef<llvm::Value*> FunctionLowering::member_leaves(TypeRef type, llvm::ArrayRef<Value*> leaves,
                                                             size_t index) const {
  if (leaves.size() == type->members.size()) return leaves.slice(index, 1);
  for (size_t at = 0; at < index; ++at)
    leaves = leaves.drop_front(module_.leaf_types(type->members[at].type).size());
  return leaves.take_front(module_.leaf_types(type->members[index].type).size());
}

// One LLVM scalar or vector with the bytes of a number or vector.
llvm::Value* FunctionLowering::to_bits(llvm::ArrayRef<Value*> leaves) {
  llvm::Type* lane = leaves[0]->getType();
  if (leaves.size() == 1)
    return lane->isIntegerTy(1) ? builder_.CreateZExt(leaves[0], builder_.getInt8Ty()) : leaves[0];
  llvm::Type* type = llvm::FixedVectorType::get(lane, leaves.size());
  // Lanes that came from one vector are that vector, which lets a product of pairs be fused.
  Value* source = nullptr;
  const auto is_lane_of_source = [&](const auto& entry) {
    auto* taken = llvm::dyn_cast<llvm::ExtractElementInst>(entry.value());
    if (taken != nullptr && entry.index() == 0) source = taken->getVectorOperand();
    return taken != nullptr && taken->getVectorOperand() == source &&
           taken->getIndexOperand() == builder_.getInt32(entry.index());
  };
  if (llvm::all_of(llvm::enumerate(leaves), is_lane_of_source) && source->getType() == type) return source;
  Value* vector = llvm::UndefValue::get(type);
  for (uint32_t at = 0; at < leaves.size(); ++at)
    vector = builder_.CreateInsertElement(vector, leaves[at], builder_.getInt32(at));
  return vector;
}

Leaves FunctionLowering::from_bits(Value* bits, TypeRef type) {
  if (type->is(TypeKind::Bool)) return {builder_.CreateIsNotNull(bits)};
  if (type->members.empty()) return {builder_.CreateBitCast(bits, module_.scalar_type(type))};
  Value* vector = builder_.CreateBitCast(
      bits, llvm::FixedVectorType::get(module_.scalar_type(type->element), type->members.size()));
  Leaves lanes;
  for (uint32_t at = 0; at < type->members.size(); ++at)
    lanes.push_back(builder_.CreateExtractElement(vector, builder_.getInt32(at)));
  return lanes;
}

}  // namespace kirc::lowering

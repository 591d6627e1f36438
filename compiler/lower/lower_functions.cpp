// Entering, calling and leaving functions.
#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"

namespace kirc::lowering {
namespace {

llvm::ArrayRef<llvm::Value*> take(llvm::ArrayRef<llvm::Value*>& values, size_t count) {
  return std::exchange(values, values.drop_front(count)).take_front(count);
}

}  // namespace

FunctionLowering::FunctionLowering(ModuleLowering& module, const kir::Function& source,
                                   llvm::Function& function)
    : module_(module),
      source_(source),
      function_(function),
      builder_(function.getContext()),
      fastmath_(!source.is_library &&
                (module.options().arithmetic.fast_functions || source.attributes.fastmath)) {}

void FunctionLowering::run() {
  if (!source_.is_library) {
    subprogram_ = module_.new_subprogram(source_);
    function_.setSubprogram(subprogram_);
  }
  allocas_ = llvm::BasicBlock::Create(function_.getContext(), "entry", &function_);
  llvm::BasicBlock* start = new_block("start");
  start_block(start);
  locate(source_.span);
  receive_parameters();
  lower(source_.body);
  if (module_.options().for_checker && source_.kind == kir::FunctionKind::Kernel) {
    call_named(builder_, ir::end_of_kernel, builder_.getVoidTy(), {});
  }
  source_.result->is(TypeKind::Void) ? void(builder_.CreateRetVoid()) : void(builder_.CreateUnreachable());
  allocas_->splice(allocas_->end(), start);
  allocas_->replaceSuccessorsPhiUsesWith(start, allocas_);
  start->eraseFromParent();
}

void FunctionLowering::locate(Span span) {
  if (subprogram_ != nullptr) builder_.SetCurrentDebugLocation(module_.location(span, subprogram_));
}

llvm::BasicBlock* FunctionLowering::new_block(const char* name) {
  return llvm::BasicBlock::Create(function_.getContext(), name, &function_);
}

// Blocks end up in the order in which they are filled, which is the source's.
void FunctionLowering::start_block(llvm::BasicBlock* block) {
  if (block != &function_.back()) block->moveAfter(&function_.back());
  builder_.SetInsertPoint(block);
}

void FunctionLowering::receive_parameters() {
  const Leaves arguments(llvm::make_pointer_range(function_.args()));
  llvm::ArrayRef<Value*> rest = arguments;
  for (const kir::Variable* parameter : source_.parameters) {
    const TypeRef type = parameter->type;
    if (is_passed_by_address(*parameter)) {
      places_[parameter] = {type, take(rest, 1)[0], llvm::Align(type->alignment)};
    } else {
      bind(*parameter, uses_numba_abi(source_) ? from_abi(type, rest)
                                               : Leaves(take(rest, module_.leaf_types(type).size())));
    }
  }
}

Leaves FunctionLowering::from_abi(TypeRef type, llvm::ArrayRef<Value*>& values) {
  if (type->is(TypeKind::Array)) {
    const auto slots = abi::ArraySlots::of_array(0, type->array.rank);
    const llvm::ArrayRef<Value*> own = take(values, slots.end());
    const ArrayValue array{own[slots.data()], Leaves(own.slice(slots.extent(0), slots.rank())),
                           Leaves(own.slice(slots.stride(0), slots.rank()))};
    // Like Numba, take a contiguous array's strides from its shape: NumPy gives any stride to an axis of
    // extent 1.
    return (type->array.layout == Layout::Any ? array : contiguous_array(array.data, array.shape, type))
        .leaves();
  }
  if (type->is(TypeKind::Record)) return load({type, take(values, 1)[0], llvm::Align(type->alignment)});
  if (type->is(TypeKind::Bool)) return {builder_.CreateIsNotNull(take(values, 1)[0])};
  if (type->members.empty()) return {builder_.CreateBitCast(take(values, 1)[0], module_.scalar_type(type))};
  Leaves leaves;
  for (const kir::TypeMember& member : type->members) leaves.append(from_abi(member.type, values));
  return leaves;
}

void FunctionLowering::to_abi(TypeRef type, llvm::ArrayRef<Value*> leaves, Leaves& out) {
  if (type->is(TypeKind::Array)) {
    const ArrayValue array = ArrayValue::from(leaves);
    const auto slots = abi::ArraySlots::of_array(out.size(), type->array.rank);
    out.resize(slots.end(), llvm::ConstantPointerNull::get(builder_.getPtrTy()));
    out[slots.size()] = product(array.shape);
    out[slots.item_size()] = builder_.getInt64(type->element->size);
    out[slots.data()] = array.data;
    llvm::copy(array.shape, out.begin() + slots.extent(0));
    llvm::copy(array.strides, out.begin() + slots.stride(0));
  } else if (type->is(TypeKind::Record)) {
    const Place copy = new_place(type);
    store(copy, leaves);
    out.push_back(copy.address);
  } else if (type->members.empty()) {
    out.push_back(builder_.CreateZExtOrBitCast(leaves[0], module_.abi_type(type)));
  } else {
    for (size_t at = 0; at < type->members.size(); ++at)
      to_abi(type->members[at].type, member_leaves(type, leaves, at), out);
  }
}

Leaves FunctionLowering::lower(const kir::Call& call, const kir::Expr& expr) {
  const bool is_linked = uses_numba_abi(*call.callee);
  Leaves arguments;
  for (const kir::Expr* argument : call.arguments) {
    if (is_linked && argument->type->is(TypeKind::Record) && kir::is_writable_in_place(argument)) {
      arguments.push_back(place_of(*argument).address);
    } else {
      is_linked ? to_abi(argument->type, lower(*argument), arguments) : arguments.append(lower(*argument));
    }
  }
  llvm::Function* callee = module_.function(*call.callee);
  llvm::CallInst* result = builder_.CreateCall(callee, arguments);
  if (is_linked) result->setAttributes(callee->getAttributes().removeFnAttributes(function_.getContext()));
  Leaves leaves = unpack_values(builder_, result);
  llvm::ArrayRef<Value*> rest = leaves;
  return is_linked && !leaves.empty() ? from_abi(expr.type, rest) : leaves;
}

void FunctionLowering::lower(const kir::Return& statement) {
  Leaves leaves;
  if (statement.value != nullptr) {
    uses_numba_abi(source_) ? to_abi(statement.value->type, lower(*statement.value), leaves)
                            : leaves.append(lower(*statement.value));
  }
  builder_.CreateRet(pack_values(builder_, leaves));
  start_block(new_block("unreachable"));
}

}  // namespace kirc::lowering

// The recipes of the table of builtins.
#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/overloaded.h"
#include "compiler/support/text.h"

namespace kirc::lowering {
namespace {

namespace recipe = kir::recipe;

constexpr int sm_for_async_copy = 80;
constexpr int sm_for_fast_tanh = 75;
constexpr auto relaxed = llvm::AtomicOrdering::Monotonic;

llvm::SyncScope::ID device_scope(llvm::LLVMContext& context) {
  return context.getOrInsertSyncScopeID("device");
}

}  // namespace

Leaves FunctionLowering::lower(const kir::BuiltinCall& call, const kir::Expr& expr) {
  Leaves arguments;
  for (const kir::Expr* argument : call.arguments) {
    const Leaves leaves = lower(*argument);
    argument->as<kir::ElementView>() != nullptr ? arguments.push_back(leaves[0]) : arguments.append(leaves);
  }
  const LeafTypes results = module_.leaf_types(expr.type);
  return std::visit(
      Overloaded{
          [&](const recipe::Libdevice& row) { return call_math(row, arguments, expr.type); },
          [&](const recipe::LibdeviceExact&) {
            // The norms take a count and a pointer; nan takes a string.
            if (arguments.empty()) arguments.push_back(module_.string(""));
            if (arguments.size() == 3 && arguments[0]->getType()->isPointerTy()) {
              arguments = {builder_.CreateTrunc(arguments[1], builder_.getInt32Ty()), arguments[0]};
            }
            return call_libdevice(call.builtin->name.substr(call.builtin->name.find('.') + 1), arguments,
                                  results);
          },
          [&](const recipe::Intrinsic& row) {
            return through_f32(arguments, expr.type, [&](const Leaves& wide, const LeafTypes&) {
              return call_intrinsic(row.name, wide);
            });
          },
          [&](const recipe::Register& row) -> Leaves {
            constexpr auto axes = std::to_array<std::string_view>({".x", ".y", ".z"});
            return {read_register(
                row.name,
                arguments.empty() ? "" : axes[llvm::cast<llvm::ConstantInt>(arguments[0])->getZExtValue()])};
          },
          [&](const recipe::Atomic& row) -> Leaves {
            return {atomic_update(row.operation, arguments[0], arguments[1])};
          },
          [&](const recipe::Shuffle& row) { return shuffle(row.mode, arguments, call.generic); },
          [&](const recipe::CachedLoad& row) { return cached_access(row.hint, arguments, call.generic); },
          [&](const recipe::CachedStore& row) { return cached_access(row.hint, arguments, call.generic); },
          [&](const recipe::Barrier& row) { return barrier(row.reduction, arguments); },
          [&](recipe::Special special) { return lower_special(special, arguments, call.generic, expr.type); },
          // The checker has turned these into other nodes.
          [](const recipe::Library&) { return Leaves(); },
          [](const recipe::Literal&) { return Leaves(); },
          [](recipe::Form) { return Leaves(); },
      },
      call.builtin->recipe);
}

Leaves FunctionLowering::through_f32(Leaves arguments, TypeRef result,
                                     llvm::function_ref<Leaves(const Leaves&, const LeafTypes&)> compute) {
  for (Value*& argument : arguments) argument = widen_half(argument);
  const LeafTypes types = module_.leaf_types(result);
  Leaves leaves = compute(arguments, LeafTypes(llvm::map_range(types, [&](llvm::Type* type) {
                            return type->is16bitFPTy() ? builder_.getFloatTy() : type;
                          })));
  for (const auto& [leaf, type] : llvm::zip_equal(leaves, types)) {
    if (type->is16bitFPTy()) leaf = builder_.CreateFPTrunc(leaf, type);
  }
  return leaves;
}

Leaves FunctionLowering::call_libdevice(std::string_view name, Leaves arguments,
                                        llvm::ArrayRef<llvm::Type*> results) {
  const size_t returned = name.find("sincos") == std::string_view::npos ? 1 : 0;
  llvm::SmallVector<llvm::AllocaInst*, 2> outputs;
  for (llvm::Type* type : results.drop_front(returned)) {
    arguments.push_back(
        outputs.emplace_back(new_alloca(type, llvm::Align(type->getPrimitiveSizeInBits() / 8))));
  }
  Leaves leaves = unpack_values(
      builder_,
      call_named(builder_, cat("__nv_", name), returned == 1 ? results[0] : builder_.getVoidTy(), arguments));
  for (llvm::AllocaInst* output : outputs)
    leaves.push_back(builder_.CreateLoad(output->getAllocatedType(), output));
  return leaves;
}

Leaves FunctionLowering::call_math(const recipe::Libdevice& recipe, const Leaves& arguments, TypeRef result) {
  return through_f32(arguments, result, [&](const Leaves& wide, const LeafTypes& types) {
    if (wide[0]->getType()->isDoubleTy()) return call_libdevice(recipe.stem, wide, types);
    return call_libdevice(cat(fastmath_ && !recipe.fast_stem.empty() ? recipe.fast_stem : recipe.stem, 'f'),
                          wide, types);
  });
}

// An argument may differ from the intrinsic's in type, but not in size.
Leaves FunctionLowering::call_intrinsic(std::string_view name, Leaves arguments) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(name);
  llvm::SmallVector<llvm::Type*, 1> overloads;
  if (llvm::Intrinsic::isOverloaded(id)) {
    llvm::Type* first = arguments[0]->getType();
    overloads.push_back(first->isPointerTy() ? builder_.getPtrTy(ir::Shared) : first);
  }
  llvm::Function* intrinsic = llvm::Intrinsic::getOrInsertDeclaration(&module_.module(), id, overloads);
  for (const auto& [argument, type] : llvm::zip_equal(arguments, intrinsic->getFunctionType()->params())) {
    argument = type->isPointerTy() ? builder_.CreateAddrSpaceCast(argument, type)
                                   : builder_.CreateBitCast(argument, type);
  }
  llvm::CallInst* call = builder_.CreateCall(intrinsic, arguments);
  // The whole warp must run these together, which their declarations do not say.
  if (name.starts_with("llvm.nvvm.mma.") || name.starts_with("llvm.nvvm.ldmatrix.")) call->setConvergent();
  return unpack_values(builder_, call);
}

llvm::Value* FunctionLowering::read_register(std::string_view name, std::string_view axis) {
  if (name == "grid" || name == "gridsize") {
    Value* blocks = read_register(name == "grid" ? "ctaid" : "nctaid", axis);
    Value* threads = builder_.CreateNUWMul(blocks, read_register("ntid", axis));
    return name == "grid" ? builder_.CreateNUWAdd(threads, read_register("tid", axis)) : threads;
  }
  return builder_.CreateZExt(call_intrinsic(cat("llvm.nvvm.read.ptx.sreg.", name, axis), {})[0],
                             builder_.getInt64Ty());
}

Leaves FunctionLowering::shuffle(std::string_view mode, const Leaves& arguments, TypeRef type) {
  if (type->is_loose_vector() || type->is(TypeKind::Record) || type->is(TypeKind::Tuple)) {
    Leaves moved;
    for (const kir::TypeMember& member : type->members) {
      const TypeRef part = member.type->is(TypeKind::Array) ? member.type->element : member.type;
      const size_t count = module_.leaf_types(part).size();
      for (int64_t offset = 0; offset < member.type->size; offset += part->size) {
        Leaves own{arguments.front()};
        llvm::append_range(own, llvm::ArrayRef(arguments).slice(1 + moved.size(), count));
        own.push_back(arguments.back());
        moved.append(shuffle(mode, own, part));
      }
    }
    return moved;
  }
  llvm::Type* word = builder_.getInt32Ty();
  Value* last_lane = builder_.getInt32(mode == "up" ? 0 : 31);
  const auto exchange = [&](Value* bits) {
    return call_intrinsic(cat("llvm.nvvm.shfl.sync.", mode, ".i32"),
                          {arguments.front(), bits, arguments.back(), last_lane})[0];
  };
  Value* bits = to_bits(llvm::ArrayRef(arguments).drop_front().drop_back());
  if (type->size <= 4) {
    llvm::Type* exact = builder_.getIntNTy(type->bits());
    return from_bits(
        builder_.CreateTrunc(exchange(builder_.CreateZExt(builder_.CreateBitCast(bits, exact), word)), exact),
        type);
  }
  Value* words = builder_.CreateBitCast(bits, llvm::FixedVectorType::get(word, type->size / 4));
  Leaves exchanged;
  for (uint32_t at = 0; at < type->size / 4; ++at)
    exchanged.push_back(exchange(builder_.CreateExtractElement(words, builder_.getInt32(at))));
  return from_bits(to_bits(exchanged), type);
}

Leaves FunctionLowering::barrier(std::string_view reduction, const Leaves& arguments) {
  if (reduction.empty())
    return call_intrinsic("llvm.nvvm.barrier.cta.sync.aligned.all", {builder_.getInt32(0)});
  return call_intrinsic(cat("llvm.nvvm.barrier.cta.red.", reduction, ".aligned.all"),
                        {builder_.getInt32(0), arguments[0]});
}

// A load when there is only the address. It moves an integer, or two for 16 bytes.
Leaves FunctionLowering::cached_access(std::string_view hint, const Leaves& arguments, TypeRef type) {
  llvm::LLVMContext& context = function_.getContext();
  llvm::Type* bits = builder_.getIntNTy(std::min(type->bits(), 64));
  if (type->size > 8) bits = llvm::FixedVectorType::get(bits, 2);
  const llvm::Align alignment(type->size);
  llvm::Instruction* access = nullptr;
  if (arguments.size() == 1) {
    access = builder_.CreateAlignedLoad(bits, arguments[0], alignment, /*isVolatile=*/hint == "cv");
  } else {
    access = builder_.CreateAlignedStore(
        builder_.CreateBitCast(to_bits(llvm::ArrayRef(arguments).drop_front()), bits), arguments[0],
        alignment);
  }
  access->setMetadata(ir::cache_hint_metadata,
                      llvm::MDNode::get(context, llvm::MDString::get(context, hint)));
  return arguments.size() == 1 ? from_bits(access, type) : Leaves();
}

llvm::Value* FunctionLowering::atomic_update(std::string_view operation, Value* address, Value* value) {
  using Rmw = llvm::AtomicRMWInst;
  auto op = Rmw::FIRST_BINOP;
  while (Rmw::getOperationName(op) != llvm::StringRef(operation)) op = static_cast<Rmw::BinOp>(op + 1);
  llvm::Type* type = value->getType();
  if (op != Rmw::FAdd)
    value = builder_.CreateBitCast(value, builder_.getIntNTy(type->getPrimitiveSizeInBits()));
  return builder_.CreateBitCast(
      builder_.CreateAtomicRMW(op, address, value, {}, relaxed, device_scope(function_.getContext())), type);
}

void FunctionLowering::copy_async(Value* to, Value* from, TypeRef type) {
  const llvm::Align alignment(type->size);
  if (module_.options().target.sm < sm_for_async_copy || type->size < 4)
    return store({type, to, alignment}, load({type, from, alignment}));
  // Only the widest copy can pass L1 by.
  call_intrinsic(cat("llvm.nvvm.cp.async.", type->size == 16 ? "cg" : "ca", ".shared.global.", type->size),
                 {to, from});
}

Leaves FunctionLowering::lower_special(recipe::Special special, const Leaves& arguments, TypeRef generic,
                                       TypeRef result) {
  using recipe::Special;
  const int sm = module_.options().target.sm;
  const llvm::SyncScope::ID scope = device_scope(function_.getContext());
  const auto as_integer = [&](Value* value) {
    return builder_.CreateBitCast(value, builder_.getIntNTy(generic->bits()));
  };
  const auto approximated = [&](std::string_view intrinsic, bool is_asked_for = false) {
    return through_f32(arguments, result, [&](const Leaves& wide, const LeafTypes&) -> Leaves {
      return {approximate(call_intrinsic(intrinsic, wide)[0], is_asked_for)};
    });
  };
  switch (special) {
    case Special::Address: return {builder_.CreatePtrToInt(arguments[0], builder_.getInt64Ty())};
    case Special::AtomicCas: {
      Value* expected = as_integer(arguments[1]);
      Value* outcome = builder_.CreateAtomicCmpXchg(arguments[0], expected, as_integer(arguments[2]), {},
                                                    relaxed, relaxed, scope);
      return from_bits(builder_.CreateExtractValue(outcome, 0), generic);
    }
    case Special::AtomicLoad: {
      llvm::LoadInst* load = builder_.CreateLoad(builder_.getIntNTy(generic->bits()), arguments[0]);
      load->setAtomic(relaxed, scope);
      return from_bits(load, generic);
    }
    case Special::AtomicStore:
      builder_.CreateStore(as_integer(arguments[1]), arguments[0])->setAtomic(relaxed, scope);
      break;
    case Special::CopyAsync: copy_async(arguments[0], arguments[1], generic); break;
    case Special::CopyAsyncCommit:
      if (sm >= sm_for_async_copy) call_intrinsic("llvm.nvvm.cp.async.commit.group", {});
      break;
    case Special::CopyAsyncWait:
      if (sm >= sm_for_async_copy)
        call_intrinsic("llvm.nvvm.cp.async.wait.group",
                       {builder_.CreateTrunc(arguments[0], builder_.getInt32Ty())});
      break;
    case Special::Fma: return call_intrinsic("llvm.fma", arguments);
    case Special::GridSync:
      call_named(builder_, ir::grid_sync, builder_.getVoidTy(), {})->getCalledFunction()->setConvergent();
      break;
    case Special::LeadingZeros: return call_intrinsic("llvm.ctlz", {arguments[0], builder_.getFalse()});
    case Special::Sqrt: return approximated("llvm.sqrt", module_.options().arithmetic.approximate_sqrt);
    case Special::Tanh:
      return fastmath_ && generic->size <= 4 && sm >= sm_for_fast_tanh
                 ? approximated("llvm.tanh")
                 : call_math({"tanh"}, arguments, result);
  }
  return {};
}

}  // namespace kirc::lowering

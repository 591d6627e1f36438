#include "compiler/passes/atomics.h"

#include <llvm/CodeGen/AtomicExpandUtils.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_effects.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

using llvm::AtomicOrdering;
using llvm::Instruction;
using llvm::Value;
using Update = llvm::AtomicRMWInst;
using Claim = llvm::AtomicCmpXchgInst;

constexpr int sm_for_scopes = 60;
constexpr int sm_for_orderings = 70;
constexpr int sm_for_clusters = 90;

enum class Scope : uint8_t { Block, Cluster, Device, System };

struct ScopeNames {
  std::string_view in_ir;
  std::string_view in_ptx;
  std::string_view of_membar;
};

constexpr auto scope_names = std::to_array<ScopeNames>({{"block", ".cta", ".cta"},
                                                        {"cluster", ".cluster", ".gl"},
                                                        {"device", ".gpu", ".gl"},
                                                        {"", ".sys", ".sys"}});

const ScopeNames& names_of(Scope scope) { return scope_names[static_cast<size_t>(scope)]; }

// A scope that the target lacks, or that is unknown, becomes a wider one.
Scope scope_of(const Instruction& atomic, int sm) {
  const llvm::StringRef name =
      atomic.getContext()
          .getSyncScopeName(llvm::getAtomicSyncScopeID(&atomic).value_or(llvm::SyncScope::System))
          .value_or("");
  if (name == "singlethread" || name == "block") return Scope::Block;
  if (name == "cluster" && sm >= sm_for_clusters) return Scope::Cluster;
  return name == "cluster" || name == "device" ? Scope::Device : Scope::System;
}

bool is_only_for_compiler(const Instruction& atomic) {
  return llvm::isa<llvm::FenceInst>(atomic) &&
         llvm::getAtomicSyncScopeID(&atomic) == llvm::SyncScope::SingleThread;
}

void set_scope(Instruction& atomic, Scope scope) {
  llvm::setAtomicSyncScopeID(&atomic, atomic.getContext().getOrInsertSyncScopeID(names_of(scope).in_ir));
}

// A fence and then a relaxed write make a release. A relaxed read and then a fence make an acquire.
void add_fences(Instruction& atomic, llvm::function_ref<void(llvm::IRBuilder<>&, AtomicOrdering)> add_fence) {
  const AtomicOrdering ordering = ordering_of(atomic);
  llvm::IRBuilder<> builder(&atomic);
  if (llvm::isa<llvm::FenceInst>(atomic)) return add_fence(builder, ordering);
  if (llvm::isReleaseOrStronger(ordering)) add_fence(builder, ordering);
  builder.SetInsertPoint(atomic.getParent(), std::next(atomic.getIterator()));
  builder.SetCurrentDebugLocation(atomic.getDebugLoc());
  if (llvm::isAcquireOrStronger(ordering) && !llvm::isa<llvm::StoreInst>(atomic))
    add_fence(builder, AtomicOrdering::Acquire);
}

void relax(Instruction& atomic) {
  constexpr auto relaxed = AtomicOrdering::Monotonic;
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&atomic)) load->setOrdering(relaxed);
  if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&atomic)) store->setOrdering(relaxed);
  if (auto* update = llvm::dyn_cast<Update>(&atomic)) update->setOrdering(relaxed);
  if (auto* claim = llvm::dyn_cast<Claim>(&atomic)) {
    claim->setSuccessOrdering(relaxed);
    claim->setFailureOrdering(relaxed);
  }
}

// The end of the `atom` instruction that does it, or nothing if the target has none.
std::string operation_of(const Update& update, int sm) {
  const llvm::Type* type = update.getType();
  const auto bits = update.getDataLayout().getTypeSizeInBits(update.getType()).getFixedValue();
  if (update.getOperation() == Update::FAdd && type->is16bitFPTy()) {
    if (sm < (type->isHalfTy() ? 70 : 90)) return "";
    return type->isHalfTy() ? ".add.noftz.f16" : ".add.noftz.bf16";
  }
  if (type->isVectorTy() || (bits != 32 && bits != 64)) return "";
  switch (update.getOperation()) {
    case Update::Xchg: return cat(".exch.b", bits);
    case Update::Add:
    case Update::Sub: return cat(".add.u", bits);
    case Update::And: return cat(".and.b", bits);
    case Update::Or: return cat(".or.b", bits);
    case Update::Xor: return cat(".xor.b", bits);
    case Update::Min: return cat(".min.s", bits);
    case Update::Max: return cat(".max.s", bits);
    case Update::UMin: return cat(".min.u", bits);
    case Update::UMax: return cat(".max.u", bits);
    case Update::FAdd: return cat(".add.f", bits);
    case Update::UIncWrap: return bits == 32 ? ".inc.u32" : "";
    case Update::UDecWrap: return bits == 32 ? ".dec.u32" : "";
    default: return "";
  }
}

// Gives the old value.
Value* call_atom(Instruction& atomic, Scope scope, std::string_view operation,
                 llvm::ArrayRef<Value*> values) {
  llvm::IRBuilder<> builder(&atomic);
  Value* address = atomic.getOperand(0);
  const bool is_global = address->getType()->getPointerAddressSpace() == ir::Global;
  llvm::Type* type = values[0]->getType();
  llvm::Type* bits = builder.getIntNTy(atomic.getDataLayout().getTypeSizeInBits(type));
  llvm::Type* held = type->isFloatTy() || type->isDoubleTy() ? type : bits;
  llvm::SmallVector<Value*> operands{is_global ? address
                                               : builder.CreateAddrSpaceCast(address, builder.getPtrTy())};
  for (Value* value : values) operands.push_back(builder.CreateBitOrPointerCast(value, held));
  const std::string text = cat("atom", names_of(scope).in_ptx, is_global ? ".global" : "", operation,
                               " $0, [$1], $2", values.size() == 2 ? ", $3;" : ";");
  return builder.CreateBitOrPointerCast(call_inline_ptx(builder, text, held, operands, AsmEffects::Memory),
                                        type);
}

class Speller {
 public:
  explicit Speller(const Unit& unit)
      : sm_(unit.target.sm), is_for_llvm_(unit.options.backend == Backend::Nvptx) {}

  void spell(Instruction& atomic) const {
    if (is_only_for_compiler(atomic)) {
      llvm::IRBuilder<> builder(&atomic);
      return replace_instruction(&atomic,
                                 call_inline_ptx(builder, "", builder.getVoidTy(), {}, AsmEffects::Memory));
    }
    const Scope scope = scope_of(atomic, sm_);
    set_scope(atomic, scope);
    auto* update = llvm::dyn_cast<Update>(&atomic);
    if (update == nullptr && is_for_llvm_ && sm_ >= sm_for_orderings) return;

    add_fences(atomic, [&](llvm::IRBuilder<>& builder, AtomicOrdering ordering) {
      call_inline_ptx(builder, fence(scope, ordering), builder.getVoidTy(), {}, AsmEffects::Memory);
    });
    if (llvm::isa<llvm::FenceInst>(atomic)) return replace_instruction(&atomic, nullptr);
    relax(atomic);
    if (!needs_scope(atomic, scope)) return set_scope(atomic, std::min(scope, Scope::Device));
    if (update != nullptr) return spell_scope(*update, scope);
    if (!is_for_llvm_) spell_scope(llvm::cast<Claim>(atomic), scope);
  }

 private:
  std::string fence(Scope scope, AtomicOrdering ordering) const {
    if (sm_ < sm_for_orderings) return cat("membar", names_of(scope).of_membar, ';');
    return cat(ordering == AtomicOrdering::SequentiallyConsistent ? "fence.sc" : "fence.acq_rel",
               names_of(scope).in_ptx, ';');
  }

  // A load or store is `volatile`, which reaches the whole system. Only a block sees its shared memory.
  bool needs_scope(const Instruction& atomic, Scope scope) const {
    if (!llvm::isa<Update, Claim>(atomic) || scope == Scope::Device || sm_ < sm_for_scopes) return false;
    const unsigned space = atomic.getOperand(0)->getType()->getPointerAddressSpace();
    return space == ir::Generic || space == ir::Global;
  }

  void spell_scope(Update& update, Scope scope) const {
    if (const std::string operation = operation_of(update, sm_); !operation.empty()) {
      Value* value = update.getValOperand();
      if (update.getOperation() == Update::Sub) value = llvm::IRBuilder<>(&update).CreateNeg(value);
      return replace_instruction(&update, call_atom(update, scope, operation, value));
    }
    // LLVM keeps the scope in its own loop of `cas`, but it widens these three to a word instead.
    if (!llvm::is_contained({Update::And, Update::Or, Update::Xor}, update.getOperation())) return;
    llvm::expandAtomicRMWToCmpXchg(
        &update,
        [](llvm::IRBuilderBase& builder, Value* address, Value* expected, Value* value, llvm::Align alignment,
           AtomicOrdering ordering, llvm::SyncScope::ID id, Value*& succeeded, Value*& found, Instruction*) {
          Value* outcome =
              builder.CreateAtomicCmpXchg(address, expected, value, alignment, ordering, ordering, id);
          found = builder.CreateExtractValue(outcome, 0);
          succeeded = builder.CreateExtractValue(outcome, 1);
        });
  }

  static void spell_scope(Claim& claim, Scope scope) {
    Value* expected = claim.getCompareOperand();
    const auto bits = claim.getDataLayout().getTypeSizeInBits(expected->getType()).getFixedValue();
    if (bits != 32 && bits != 64) return;  // the printer refuses these
    Value* found = call_atom(claim, scope, cat(".cas.b", bits), {expected, claim.getNewValOperand()});
    llvm::IRBuilder<> builder(&claim);
    replace_instruction(&claim, pack_values(builder, {found, builder.CreateICmpEQ(found, expected)}));
  }

  int sm_;
  bool is_for_llvm_;
};

// PTX adds, and does not subtract. In f32 it flushes subnormals, which LLVM's loop for `fsub` does not.
void subtract_by_adding(Update& update) {
  if (update.getOperation() != Update::FSub || update.getType()->isFloatTy()) return;
  update.setOperation(Update::FAdd);
  update.setOperand(1, llvm::IRBuilder<>(&update).CreateFNeg(update.getValOperand()));
}

}  // namespace

void spell_out_atomics(const Unit& unit) {
  const Speller speller(unit);
  for (Instruction* instruction : instructions_of(*unit.module)) {
    if (auto* update = llvm::dyn_cast<Update>(instruction)) subtract_by_adding(*update);
    if (instruction->isAtomic()) speller.spell(*instruction);
  }
}

void show_orderings_to_checker(llvm::Module& module) {
  for (Instruction* atomic : instructions_of(module)) {
    if (!atomic->isAtomic() || is_only_for_compiler(*atomic)) continue;
    const bool is_for_block = scope_of(*atomic, 0) == Scope::Block;
    add_fences(*atomic, [&](llvm::IRBuilder<>& builder, AtomicOrdering) {
      builder.CreateIntrinsic(
          is_for_block ? llvm::Intrinsic::nvvm_membar_cta : llvm::Intrinsic::nvvm_membar_gl, {});
    });
  }
}

}  // namespace kirc

#include "compiler/passes/copy_faults.h"

#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

constexpr uint64_t least_looped_bytes = 128;
constexpr unsigned cluster_shared_space = 7;

bool may_overlap(const llvm::Value* a, const llvm::Value* b) {
  const auto space_of = [](const llvm::Value* pointer) {
    const unsigned space = pointer->getType()->getPointerAddressSpace();
    return space == cluster_shared_space ? unsigned{ir::Shared} : space;
  };
  if (space_of(a) != space_of(b) && space_of(a) != ir::Generic && space_of(b) != ir::Generic) return false;
  a = llvm::getUnderlyingObject(a);
  b = llvm::getUnderlyingObject(b);
  return a == b || !llvm::isIdentifiedObject(a) || !llvm::isIdentifiedObject(b);
}

bool follows_with_no_write(const llvm::StoreInst& store, const llvm::LoadInst& load) {
  constexpr int most_between = 64;
  const llvm::Instruction* next = load.getNextNode();
  for (int passed = 0; next != nullptr && next != &store && passed < most_between; ++passed)
    next = next->mayWriteToMemory() ? nullptr : next->getNextNode();
  return next == &store;
}

// A memmove's loop compares its two pointers, so they must be of one type.
bool settle_move(llvm::MemMoveInst& move) {
  llvm::Value* to = move.getRawDest();
  llvm::Value* from = move.getRawSource();
  llvm::IRBuilder<> builder(&move);
  if (!may_overlap(to, from)) {
    builder.CreateMemCpy(to, move.getDestAlign(), from, move.getSourceAlign(), move.getLength(),
                         move.isVolatile());
  } else if (to->getType() != from->getType()) {
    to = builder.CreateAddrSpaceCast(to, builder.getPtrTy());
    from = builder.CreateAddrSpaceCast(from, builder.getPtrTy());
    builder.CreateMemMove(to, move.getDestAlign(), from, move.getSourceAlign(), move.getLength(),
                          move.isVolatile());
  } else {
    return false;
  }
  move.eraseFromParent();
  return true;
}

}  // namespace

bool copy_instead_of_storing(llvm::StoreInst& store) {
  auto* load = llvm::dyn_cast<llvm::LoadInst>(store.getValueOperand());
  if (load == nullptr || !load->hasOneUse()) return false;
  const uint64_t size = store.getDataLayout().getTypeStoreSize(load->getType());
  if (size < least_looped_bytes) return false;

  llvm::Value* from = load->getPointerOperand();
  if (!follows_with_no_write(store, *load)) {
    llvm::Type* bytes = llvm::ArrayType::get(llvm::Type::getInt8Ty(store.getContext()), size);
    from = new llvm::AllocaInst(bytes, 0, nullptr, load->getAlign(), "",
                                store.getFunction()->getEntryBlock().begin());
    llvm::IRBuilder<>(load).CreateMemCpy(from, load->getAlign(), load->getPointerOperand(), load->getAlign(),
                                         size, load->isVolatile());
  }
  llvm::IRBuilder<>(&store).CreateMemMove(store.getPointerOperand(), store.getAlign(), from, load->getAlign(),
                                          size, load->isVolatile() || store.isVolatile());
  store.eraseFromParent();
  load->eraseFromParent();
  return true;
}

bool protect_large_copies(llvm::Function& function) {
  bool changed = false;
  for (llvm::StoreInst* store : instructions_of<llvm::StoreInst>(function))
    changed |= copy_instead_of_storing(*store);
  for (llvm::MemMoveInst* move : instructions_of<llvm::MemMoveInst>(function)) changed |= settle_move(*move);
  return changed;
}

}  // namespace kirc

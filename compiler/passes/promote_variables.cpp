#include "compiler/passes/promote_variables.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/InstructionSimplify.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using llvm::AllocaInst;
using llvm::BasicBlock;
using llvm::Instruction;
using llvm::Value;

// For each block, those in which a value from it meets values from elsewhere.
using Frontiers = llvm::DenseMap<const BasicBlock*, llvm::SmallVector<BasicBlock*, 2>>;

Frontiers dominance_frontiers(llvm::Function& function, const llvm::DominatorTree& dominators) {
  Frontiers frontiers;
  for (BasicBlock& join : function) {
    const llvm::DomTreeNode* end = dominators.getNode(&join)->getIDom();
    for (const BasicBlock* before : llvm::predecessors(&join)) {
      for (const llvm::DomTreeNode* node = dominators.getNode(before); node != end; node = node->getIDom()) {
        auto& frontier = frontiers[node->getBlock()];
        if (!frontier.empty() && frontier.back() == &join) break;
        frontier.push_back(&join);
      }
    }
  }
  return frontiers;
}

// One that a debugger knows of is left to sroa, which keeps its description.
bool is_plain_scalar(const AllocaInst* variable) {
  const llvm::Type* type = variable->getAllocatedType();
  if (type->isAggregateType() || variable->isArrayAllocation() || variable->isUsedByMetadata() ||
      !variable->getParent()->isEntryBlock())
    return false;
  return llvm::all_of(variable->users(), [&](const llvm::User* user) {
    if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(user))
      return load->isSimple() && load->getType() == type;
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
    return store != nullptr && store->isSimple() && store->getValueOperand() != variable &&
           store->getValueOperand()->getType() == type;
  });
}

// False if the address goes anywhere else.
bool collect_accesses(Instruction& address, llvm::SmallVectorImpl<Instruction*>& accesses) {
  return llvm::all_of(address.users(), [&](llvm::User* user) {
    auto* next = llvm::cast<Instruction>(user);
    if (llvm::isa<llvm::GetElementPtrInst>(next)) return collect_accesses(*next, accesses);
    accesses.push_back(next);
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(next);
    return store != nullptr ? store->isSimple() && store->getValueOperand() != &address
                            : llvm::isa<llvm::LoadInst>(next) && !next->isVolatile();
  });
}

// For each use of an array, Numba makes a structure that one block fills and reads, and clears it at the
// function's start. sroa is quick with a variable that only one block touches.
bool drop_unread_stores(AllocaInst& variable) {
  llvm::SmallVector<Instruction*> accesses;
  if (variable.isArrayAllocation() || variable.isUsedByMetadata() || !collect_accesses(variable, accesses))
    return false;
  auto* const load = llvm::find_if(accesses, llvm::IsaPred<llvm::LoadInst>);
  if (load == accesses.end()) return false;
  const Instruction* first = *load;
  llvm::SmallVector<Instruction*> elsewhere;
  for (Instruction* access : accesses) {
    if (access->getParent() != first->getParent()) {
      elsewhere.push_back(access);
    } else if (access->comesBefore(first)) {
      first = access;
    }
  }
  if (!llvm::isa<llvm::StoreInst>(first) || llvm::getLoadStorePointerOperand(first) != &variable ||
      llvm::getLoadStoreType(first) != variable.getAllocatedType() ||
      llvm::any_of(elsewhere, llvm::IsaPred<llvm::LoadInst>))
    return false;
  for (Instruction* store : elsewhere) store->eraseFromParent();
  return !elsewhere.empty();
}

// The value of one variable at each place. A phi is made only once something needs its value.
class Variable {
 public:
  // `stores` has the last one of each block.
  Variable(AllocaInst& memory, const llvm::DenseMap<BasicBlock*, llvm::StoreInst*>& stores,
           const llvm::DominatorTree& dominators, const Frontiers& frontiers)
      : memory_(memory), dominators_(dominators) {
    std::vector<BasicBlock*> work;
    for (const auto& [block, store] : stores) {
      definitions_[block].store = store;
      work.push_back(block);
    }
    while (!work.empty()) {
      const auto frontier = frontiers.find(work.back());
      work.pop_back();
      if (frontier == frontiers.end()) continue;
      for (BasicBlock* join : frontier->second) {
        const auto [definition, is_new] = definitions_.try_emplace(join);
        definition->second.joins = true;
        if (is_new) work.push_back(join);
      }
    }
    mark_regions();
  }

  Value* on_entry_to(BasicBlock* block) {
    const auto found = definitions_.find(block);
    if (found == definitions_.end() || !found->second.joins) {
      const llvm::DomTreeNode* above = dominators_.getNode(block)->getIDom();
      return above != nullptr ? on_exit_from(above->getBlock()) : undefined();
    }
    llvm::PHINode*& phi = found->second.phi;
    if (phi == nullptr) {
      phi = llvm::PHINode::Create(memory_.getAllocatedType(), 2, memory_.getName(), block->begin());
      phis_.push_back(phi);
    }
    return phi;
  }

  // Gives the phis their operands, which may take more phis.
  const std::vector<llvm::PHINode*>& complete_phis() {
    for (size_t next = 0; next < phis_.size();) {
      llvm::PHINode* phi = phis_[next++];
      for (BasicBlock* before : llvm::predecessors(phi->getParent()))
        phi->addIncoming(on_exit_from(before), before);
    }
    return phis_;
  }

 private:
  struct Definition {
    llvm::StoreInst* store = nullptr;
    bool joins = false;
    llvm::PHINode* phi = nullptr;
  };

  Value* undefined() const { return llvm::UndefValue::get(memory_.getAllocatedType()); }

  Value* on_exit_from(const BasicBlock* block) {
    const auto region = std::ranges::upper_bound(regions_, dominators_.getNode(block)->getDFSNumIn(), {},
                                                 &Region::first_number);
    BasicBlock* nearest = region == regions_.begin() ? nullptr : std::prev(region)->nearest;
    if (nearest == nullptr) return undefined();
    llvm::StoreInst* store = definitions_.at(nearest).store;
    return store != nullptr ? store->getValueOperand() : on_entry_to(nearest);
  }

  // The blocks that a block dominates have consecutive numbers in a walk of the tree.
  void mark_regions() {
    std::vector<const llvm::DomTreeNode*> nodes;
    for (const auto& [block, definition] : definitions_) nodes.push_back(dominators_.getNode(block));
    std::ranges::sort(nodes, {}, [](const llvm::DomTreeNode* node) { return node->getDFSNumIn(); });
    std::vector<const llvm::DomTreeNode*> open;
    const auto close_before = [&](unsigned number) {
      while (!open.empty() && open.back()->getDFSNumOut() < number) {
        const unsigned end = open.back()->getDFSNumOut();
        open.pop_back();
        regions_.push_back({end, open.empty() ? nullptr : open.back()->getBlock()});
      }
    };
    for (const llvm::DomTreeNode* node : nodes) {
      close_before(node->getDFSNumIn());
      open.push_back(node);
      regions_.push_back({node->getDFSNumIn(), node->getBlock()});
    }
    close_before(UINT_MAX);
  }

  // It lasts until the next begins.
  struct Region {
    unsigned first_number;
    BasicBlock* nearest;  // of the blocks that define the variable and dominate those of the region
  };

  AllocaInst& memory_;
  const llvm::DominatorTree& dominators_;
  llvm::DenseMap<BasicBlock*, Definition> definitions_;
  std::vector<Region> regions_;
  std::vector<llvm::PHINode*> phis_;
};

// `accesses` are in the order in which they lie in their blocks.
void promote(AllocaInst& memory, llvm::ArrayRef<Instruction*> accesses, const llvm::DominatorTree& dominators,
             const Frontiers& frontiers, std::vector<llvm::PHINode*>& phis) {
  llvm::DenseMap<BasicBlock*, llvm::StoreInst*> last_stores;
  std::vector<llvm::LoadInst*> first_loads;
  for (Instruction* access : accesses) {
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(access)) {
      last_stores[store->getParent()] = store;
    } else if (llvm::StoreInst* earlier = last_stores.lookup(access->getParent())) {
      access->replaceAllUsesWith(earlier->getValueOperand());
    } else {
      first_loads.push_back(llvm::cast<llvm::LoadInst>(access));
    }
  }
  Variable variable(memory, last_stores, dominators, frontiers);
  for (llvm::LoadInst* load : first_loads) load->replaceAllUsesWith(variable.on_entry_to(load->getParent()));
  llvm::append_range(phis, variable.complete_phis());
  for (Instruction* access : accesses) access->eraseFromParent();
  memory.eraseFromParent();
}

// A phi that has only one value would count as a use of it, and the number of uses decides fusion.
void remove_needless(llvm::ArrayRef<llvm::PHINode*> phis, const llvm::DominatorTree& dominators) {
  llvm::DenseSet<llvm::PHINode*> left(phis.begin(), phis.end());
  llvm::SetVector<llvm::PHINode*> work(phis.begin(), phis.end());
  while (!work.empty()) {
    llvm::PHINode* phi = work.pop_back_val();
    Value* only = llvm::simplifyInstruction(phi, {phi->getDataLayout(), nullptr, &dominators});
    if (only == nullptr) continue;
    left.erase(phi);
    for (llvm::User* user : phi->users()) {
      if (auto* next = llvm::dyn_cast<llvm::PHINode>(user); next != nullptr && left.contains(next))
        work.insert(next);
    }
    replace_instruction(phi, only);
  }
}

}  // namespace

bool promote_variables(llvm::Function& function, const PassContext& context) {
  constexpr size_t few = 64;
  std::vector<AllocaInst*> variables = instructions_of<AllocaInst>(function);
  if (variables.size() <= few) return false;
  bool changed = false;
  for (AllocaInst* variable : variables) changed |= drop_unread_stores(*variable);
  std::erase_if(variables, std::not_fn(is_plain_scalar));
  const llvm::DominatorTree& tree = context.analyses.getResult<llvm::DominatorTreeAnalysis>(function);
  if (variables.empty() ||
      !llvm::all_of(function, [&](const BasicBlock& block) { return tree.isReachableFromEntry(&block); }))
    return changed;
  tree.updateDFSNumbers();

  llvm::DenseMap<const Value*, llvm::SmallVector<Instruction*, 4>> accesses;
  for (Instruction& instruction : llvm::instructions(function)) {
    if (const Value* place = llvm::getLoadStorePointerOperand(&instruction);
        llvm::isa_and_nonnull<AllocaInst>(place))
      accesses[place].push_back(&instruction);
  }
  const Frontiers frontiers = dominance_frontiers(function, tree);
  std::vector<llvm::PHINode*> phis;
  for (AllocaInst* variable : variables) promote(*variable, accesses[variable], tree, frontiers, phis);
  remove_needless(phis, tree);
  return true;
}

}  // namespace kirc

// In `s[t] += s[t + 16]; s[t] += s[t + 8]`, LLVM and ptxas see that a thread's own addresses differ. They
// would load first and store once, and the lanes would miss each other's sums. An offset of 0 that neither
// can see through stops that, and unlike `volatile` it keeps the caches.
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/analysis/shared_accesses.h"
#include "compiler/analysis/thread_addresses.h"
#include "compiler/passes/lanes.h"
#include "compiler/support/ir_annotations.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using Factors = std::vector<std::pair<const Unknown*, uint32_t>>;

Factors sorted_factors(const ThreadSum& sum) {
  Factors factors(sum.factors.begin(), sum.factors.end());
  std::ranges::sort(factors);
  return factors;
}

bool counts_lanes_unseen(const ThreadSum& sum) {
  return llvm::any_of(sum.factors, [](const auto& term) { return term.first->may_count_lanes; });
}

// The stores to one array between two barriers.
class Stores {
 public:
  Stores(ThreadAddresses& addresses, const llvm::DenseSet<const llvm::Loop*>& loops_with_barriers)
      : addresses_(addresses), loops_with_barriers_(loops_with_barriers) {}

  void add(const Access& access) {
    ThreadAccess store = addresses_.locate(access);
    llvm::DenseMap<Place, uint32_t> lanes;
    for (const unsigned thread : store.threads->set_bits()) lanes[place_of(store, thread)] |= lane_of(thread);
    auto& known = writers_[sorted_factors(store.offset)];
    for (const auto& [place, mask] : lanes) known.try_emplace(place, mask).first->second &= mask;
    const auto remember = [&](std::vector<ThreadAccess>& some) {
      if (some.size() < most_compared) some.push_back(store);
    };
    const bool is_unseen = counts_lanes_unseen(store.offset);
    if (is_unseen) remember(by_unseen_lanes_[sorted_factors(store.offset)]);
    const llvm::Loop* loop = open_loop_of(access);
    if (loop != nullptr && (is_unseen || !llvm::all_equal(store.offset.own))) remember(in_loops_[loop]);
  }

  bool reach(const Access& access) {
    const ThreadAccess load = addresses_.locate(access);
    const Factors factors = sorted_factors(load.offset);
    // As in `s[t] += s[t + 16]`, with each unknown the same in all lanes.
    const auto& known = writers_[factors];
    for (const unsigned thread : load.threads->set_bits()) {
      const auto writers = known.find(place_of(load, thread));
      if (writers != known.end() && (writers->second & lane_of(thread)) == 0) return true;
    }
    // The same, where `t` itself is an unknown.
    if (llvm::any_of(by_unseen_lanes_[factors], [&](const ThreadAccess& store) {
          return store.offset.own != load.offset.own && may_overlap(store, load);
        }))
      return true;
    // As in `s[t] += s[t + step]`, where the step changes from round to round.
    return llvm::any_of(in_loops_[open_loop_of(access)], [&](const ThreadAccess& store) {
      const Factors others = sorted_factors(store.offset);
      return others != factors &&
             (std::ranges::includes(factors, others) || std::ranges::includes(others, factors)) &&
             may_overlap(store, load);
    });
  }

 private:
  using Place = std::pair<unsigned, uint32_t>;  // a warp, and an offset
  static constexpr size_t most_compared = 16;

  static Place place_of(const ThreadAccess& access, unsigned thread) {
    return {thread / warp_lanes, access.offset.own[thread]};
  }
  static uint32_t lane_of(unsigned thread) { return uint32_t{1} << (thread % warp_lanes); }

  // The outermost loop round it that has no barrier.
  const llvm::Loop* open_loop_of(const Access& access) const {
    const llvm::Loop* open = nullptr;
    for (const llvm::Loop* loop = addresses_.loops().getLoopFor(access.instruction->getParent());
         loop != nullptr && !loops_with_barriers_.contains(loop); loop = loop->getParentLoop())
      open = loop;
    return open;
  }

  ThreadAddresses& addresses_;
  const llvm::DenseSet<const llvm::Loop*>& loops_with_barriers_;
  std::map<Factors, llvm::DenseMap<Place, uint32_t>> writers_;  // the lanes that are in each store to a place
  std::map<Factors, std::vector<ThreadAccess>> by_unseen_lanes_;
  llvm::DenseMap<const llvm::Loop*, std::vector<ThreadAccess>> in_loops_;
};

struct Traffic {
  std::vector<Access> stores;
  std::vector<Access> loads;
};

// For each array that is both read and written between two barriers.
std::vector<Traffic> traffic_in(llvm::Function& function) {
  std::vector<Traffic> all;
  for (const std::vector<Access>& group : accesses_between_barriers(function)) {
    llvm::MapVector<const llvm::Value*, Traffic> arrays;
    for (const Access& access : group) {
      const llvm::Value* array = array_of(access.pointer);
      if (array == nullptr || access.instruction->isAtomic() || access.instruction->isVolatile()) continue;
      if (llvm::isa<llvm::StoreInst>(access.instruction)) arrays[array].stores.push_back(access);
      if (llvm::isa<llvm::LoadInst>(access.instruction)) arrays[array].loads.push_back(access);
    }
    for (auto& [array, traffic] : arrays) {
      // Where all go through one pointer from one block, each lane reads only what it wrote itself.
      const auto is_elsewhere = [&first = traffic.stores](const Access& access) {
        return access.pointer != first[0].pointer ||
               access.instruction->getParent() != first[0].instruction->getParent();
      };
      if (!traffic.stores.empty() && !traffic.loads.empty() &&
          llvm::any_of(llvm::concat<Access>(traffic.stores, traffic.loads), is_elsewhere))
        all.push_back(std::move(traffic));
    }
  }
  return all;
}

llvm::Value* hidden_zero(llvm::Function& function) {
  llvm::IRBuilder<> builder(&function.getEntryBlock(),
                            function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  llvm::Value* bytes = builder.CreateIntrinsic(builder.getInt32Ty(),
                                               llvm::Intrinsic::nvvm_read_ptx_sreg_dynamic_smem_size, {});
  return call_inline_ptx(builder, "shr.u32 $0, $1, 31;", builder.getInt32Ty(), {bytes}, AsmEffects::None);
}

}  // namespace

void mark_warp_operations(llvm::Module& module) {
  const auto is_warp_operation = [](llvm::Instruction& instruction) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    return call != nullptr &&
           llvm::any_of(std::array{".mma.", ".wmma.", ".ldmatrix.", ".stmatrix."}, [&](const char* kind) {
             return call->getCalledFunction()->getName().contains(kind);
           });
  };
  for (llvm::Instruction* instruction : instructions_of(module)) {
    if (is_warp_operation(*instruction)) llvm::cast<llvm::CallBase>(instruction)->setConvergent();
  }
  for (llvm::Function* function : functions_reaching(module, is_warp_operation)) function->setConvergent();
}

bool keep_lane_order(llvm::Function& function) {
  const std::vector<Traffic> all = traffic_in(function);
  if (all.empty()) return false;
  ThreadAddresses addresses(function, dimensions(function, ir::block_attribute));
  llvm::DenseSet<const llvm::Loop*> loops_with_barriers;
  for (const llvm::BasicBlock& block : function) {
    if (llvm::none_of(block, is_any_barrier)) continue;
    for (const llvm::Loop* loop = addresses.loops().getLoopFor(&block); loop != nullptr;
         loop = loop->getParentLoop())
      loops_with_barriers.insert(loop);
  }
  std::vector<llvm::LoadInst*> kept;
  for (const Traffic& traffic : all) {
    Stores stores(addresses, loops_with_barriers);
    for (const Access& store : traffic.stores) stores.add(store);
    for (const Access& load : traffic.loads) {
      if (stores.reach(load)) kept.push_back(llvm::cast<llvm::LoadInst>(load.instruction));
    }
  }
  llvm::Value* zero = kept.empty() ? nullptr : hidden_zero(function);
  for (llvm::LoadInst* load : kept) {
    load->setOperand(llvm::LoadInst::getPointerOperandIndex(),
                     llvm::IRBuilder<>(load).CreateGEP(load->getType(), load->getPointerOperand(), zero));
    // LLVM takes a store of the very value that was loaded for one that cannot change it.
    load->setMetadata(llvm::LLVMContext::MD_noundef, nullptr);
    auto* value = new llvm::FreezeInst(load, "", std::next(load->getIterator()));
    load->replaceUsesWithIf(value, [&](const llvm::Use& use) { return use.getUser() != value; });
  }
  return !kept.empty();
}

}  // namespace kirc

// The optimiser: which passes run, and in what order. kirc's own are in function_passes.h.
#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CallGraph.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

#include "compiler/analysis/waiting.h"
#include "compiler/passes/costly_calls.h"
#include "compiler/passes/lanes.h"
#include "compiler/passes/passes.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

constexpr std::string_view combine = "bound-combining,instcombine<no-verify-fixpoint>,unbound-combining";

std::string only_if(bool is_wanted, std::string_view passes) { return is_wanted ? cat(passes, ',') : ""; }

// It knows no fact, so every variant goes on from the same code. Numba carries whole arrays round its loops
// as structures, which must come apart first. What is fused after this depends on the same simplifications.
std::string flattening(const Unit& unit) {
  const bool simplifies = unit.is_imported || unit.arithmetic.fusion == Fusion::AfterInlining;
  return cat("cgscc(inline,function(sroa<modify-cfg>,early-cse,",
             only_if(simplifies, cat("simplifycfg,", combine, ",adce,sroa<modify-cfg>")),
             "simplifycfg),function-attrs),function(hoist-costly-calls)");
}

// LLVM is keener to inline the last call of a private function. A variant has lost the other kernels' calls,
// and must inline as the generic code does, since that decides the bits of some floats.
Status flatten(const Unit& unit, llvm::Module& module) {
  std::vector<llvm::Function*> kept;
  for (llvm::Function& function : module) {
    if (!function.hasFnAttribute(ir::shared_attribute)) continue;
    function.removeFnAttr(ir::shared_attribute);
    if (!function.hasLocalLinkage()) continue;
    function.setLinkage(llvm::Function::ExternalLinkage);
    kept.push_back(&function);
  }
  KIRC_CHECK(
      run_passes(module, *unit.machine, unit.options.opt_level == 0 ? "always-inline" : flattening(unit)));
  for (llvm::Function* function : kept) function->setLinkage(llvm::Function::InternalLinkage);
  return run_passes(module, *unit.machine, "globaldce");
}

// Ranges come in three times: a loop's bounds are clearer once it is rotated, and once its inner loops are
// gone. gvn does not use MemorySSA, and would take cubic time to keep it up to date.
std::string simplifying(bool is_gpu, bool unrolls, bool has_facts) {
  return cat("function(", only_if(is_gpu, "infer-address-spaces"), "fold-by-ranges,", combine,
             ",simplifycfg,", only_if(is_gpu, "keep-lane-order"),
             "loop-mssa(loop-rotate,licm),fold-by-ranges,", only_if(has_facts, combine), "simplifycfg,",
             "unroll-where-asked,", only_if(unrolls, "unroll-whole-loops"),
             "sroa<modify-cfg>,early-cse<memssa>,fold-by-ranges,", combine, ",simplifycfg,",
             only_if(is_gpu, "keep-lane-order"),
             "invalidate<memoryssa>,gvn,dse,loop-mssa(licm,loop-deletion))");
}

// No instcombine follows: it would widen again what is narrowed here.
std::string finishing(bool is_gpu, bool unrolls) {
  return cat("function(narrow-integers,",
             only_if(unrolls, "reuse-across-rounds,unroll-inner-loops,shape-addresses"),
             "early-cse<memssa>,simplifycfg", is_gpu ? ",load-early,batch-divisions" : "", "),globaldce");
}

void cast_to(ir::AddressSpace space, llvm::Argument& pointer, llvm::IRBuilder<>& builder) {
  if (pointer.getType() != builder.getPtrTy() || pointer.use_empty() || pointer.hasByValAttr()) return;
  llvm::Value* specific = builder.CreateAddrSpaceCast(&pointer, builder.getPtrTy(space));
  pointer.replaceUsesWithIf(builder.CreateAddrSpaceCast(specific, builder.getPtrTy()),
                            [&](const llvm::Use& use) { return use.getUser() != specific; });
}

// A kernel's pointers are to global memory. Saying so first tells them from shared and local arrays.
void cast_to_global_memory(llvm::Function& kernel) {
  llvm::IRBuilder<> builder(&kernel.getEntryBlock(), kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (llvm::Argument& argument : kernel.args()) cast_to(ir::Global, argument, builder);
}

// Numba's functions give their results through a pointer to the caller's stack. A generic store takes two
// more registers, which each call must save.
void cast_to_local_memory(llvm::Function& function) {
  if (!function.hasLocalLinkage() || function.use_empty() || function.hasAddressTaken()) return;
  const std::vector<llvm::CallInst*> calls = calls_to(&function);
  llvm::IRBuilder<> builder(&function.getEntryBlock(),
                            function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (llvm::Argument& argument : function.args()) {
    if (function.hasNUses(calls.size()) && llvm::all_of(calls, [&](const llvm::CallInst* call) {
          return llvm::isa<llvm::AllocaInst>(call->getArgOperand(argument.getArgNo()));
        }))
      cast_to(ir::Local, argument, builder);
  }
}

// Neighbouring accesses merge only if they are known to be aligned. Numba aligns a shared array to its
// element, and code for the linker does not know where it will lie.
void align_shared_arrays(llvm::Module& module) {
  constexpr uint64_t most_static_bytes = 48 << 10;
  const auto size_of = [&](const llvm::GlobalVariable& array) {
    return module.getDataLayout().getTypeAllocSize(array.getValueType()).getFixedValue();
  };
  auto arrays = llvm::make_filter_range(module.globals(), [](const llvm::GlobalVariable& array) {
    return array.getAddressSpace() == ir::Shared && !array.isDeclaration();
  });
  uint64_t padded = 0;
  for (const llvm::GlobalVariable& array : arrays)
    padded += llvm::alignTo(size_of(array), widest_access_bytes);
  for (llvm::GlobalVariable& array : arrays) {
    if (padded <= most_static_bytes && size_of(array) % widest_access_bytes == 0)
      array.setAlignment(std::max(array.getAlign().valueOrOne(), llvm::Align(widest_access_bytes)));
  }
}

// The driver cannot size such a stack, so the host has sized it for the generic code's frames.
bool has_unsized_stack(llvm::Module& module) {
  const llvm::CallGraph calls(module);
  for (auto group = llvm::scc_begin(&calls); !group.isAtEnd(); ++group) {
    if (group.hasCycle()) return true;
  }
  return llvm::any_of(instructions_of(module), [](const llvm::Instruction* instruction) {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(instruction);
    const auto* array = llvm::dyn_cast<llvm::AllocaInst>(instruction);
    return (call != nullptr && call->isIndirectCall()) || (array != nullptr && !array->isStaticAlloca());
  });
}

Status refuse_unsafe_variant(const Unit& unit, llvm::Module& module) {
  if (unit.options.variant_of.empty()) return {};
  const auto refusal = [&](std::string_view reason) {
    return unsuited(
        {ErrorKind::Input, cat(quote(unit.options.variant_of), " can have no variants, since ", reason)});
  };
  // A barrier between blocks that is made by hand needs them all on the GPU at once. Its grid was sized for
  // the generic code, and a variant may take more registers.
  if (!unit.kernels.front().cooperative && llvm::any_of(module, [](llvm::Function& function) {
        return !function.isDeclaration() && waiting_in(function).spins;
      }))
    return refusal("it may wait for other blocks");
  if (has_unsized_stack(module)) return refusal("they might overflow its stack, whose depth is not known");
  return {};
}

// ptxas keeps to the registers that let the most threads run at once, unless it is told that one block will
// do.
Status allow_more_registers(llvm::Function& kernel) {
  constexpr llvm::StringLiteral least_blocks = "nvvm.minctasm";
  if (kernel.hasFnAttribute(least_blocks) || !kernel.hasFnAttribute(ir::block_attribute) ||
      llvm::LoopInfo(llvm::DominatorTree(kernel)).empty())
    return unsuited({ErrorKind::Option, cat("more registers would not help ", quote(kernel.getName()))});
  kernel.addFnAttr(least_blocks, "1");
  return {};
}

// The kernel's description then is that of its new launch.
Status merge(Unit& unit, const TuningChoices& tuning) {
  KernelInfo& kernel = unit.kernels.front();
  const Quantities quantities(kernel);
  Facts facts = KIRC_TRY(stated_facts(kernel, quantities));
  std::optional<Dim3> block = exact_block(facts);
  KIRC_CHECK(run_passes(*unit.module, *unit.machine, "function(simplifycfg,loop-simplify,lcssa)"));
  if (!block || !merge_threads(*unit.module->getFunction(kernel.name), tuning.merging, *block))
    return unsuited({ErrorKind::Option, cat("the threads of ", quote(kernel.name), " cannot be merged")});
  for (const Quantity::Kind kind : {Quantity::Kind::Block, Quantity::Kind::Threads}) {
    Bound& threads = facts[Quantities::of_axis(kind, tuning.merging.axis)];
    threads = {threads.least / tuning.merging.count, threads.most / tuning.merging.count};
  }
  kernel.block = block;
  kernel.assumptions = to_text(quantities, facts);
  KIRC_CHECK(unit.verify());
  return run_passes(*unit.module, *unit.machine,
                    "function(simplifycfg,fold-by-ranges,early-cse<memssa>,simplifycfg)");
}

}  // namespace

Status optimise(Unit& unit, llvm::Module& module, Destination destination) {
  const bool is_gpu = destination == Destination::Gpu;
  const bool has_facts =
      llvm::any_of(unit.kernels, [](const KernelInfo& kernel) { return !kernel.assumptions.empty(); });
  // The CPU device unrolls and shapes addresses only in a variant, so that tests can run those passes.
  // Otherwise it must see every bit of a wild index, and each copy of an access gets a guard, which takes
  // longer to compile than most launches run.
  const bool unrolls = is_gpu || !unit.options.variant_of.empty();
  const TuningChoices tuning =
      KIRC_TRY(parse_tuning(unit.options.tuning, has_facts ? TuningChoices::with_facts() : TuningChoices()));
  const auto run = [&](std::string_view pipeline) -> Status {
    Status unrolled = run_passes(module, *unit.machine, pipeline, tuning);
    // A loop's count may be known, and too large, only in a variant.
    return unrolled || unit.options.variant_of.empty() ? unrolled : unsuited(unrolled.error());
  };

  mark_warp_operations(module);
  if (is_gpu) saturate_conversions(module);
  if (is_gpu && unit.options.opt_level > 0) hold_costly_calls(module);
  KIRC_CHECK(flatten(unit, module));
  if (is_gpu) {
    KIRC_CHECK(refuse_unsafe_variant(unit, module));
    settle_floats(unit, module);
  }
  if (unit.options.opt_level == 0) return {};

  for (const KernelInfo& info : unit.kernels) {
    llvm::Function& kernel = *module.getFunction(info.name);
    const Quantities quantities(info);
    const Facts facts = KIRC_TRY(stated_facts(info, quantities));
    separate_arrays(kernel, quantities, facts);
    KIRC_CHECK(apply_facts(kernel, quantities, facts));
    if (is_gpu) cast_to_global_memory(kernel);
  }
  if (tuning.takes_more_registers)
    KIRC_CHECK(allow_more_registers(*module.getFunction(unit.options.variant_of)));
  if (is_gpu) {
    llvm::for_each(module, cast_to_local_memory);
    align_shared_arrays(module);
  }
  KIRC_CHECK(run(simplifying(is_gpu, unrolls, has_facts)));
  if (tuning.merging.count > 1) KIRC_CHECK(merge(unit, tuning));
  KIRC_CHECK(run(finishing(is_gpu, unrolls)));
  return unrolls && !is_gpu ? rehearse_backend(unit, module) : Status();
}

void inline_only(const Unit& unit, llvm::Module& module) {
  // A load that is moved out of its `if` would seem to race.
  std::ignore = run_passes(
      module, *unit.machine,
      "cgscc(inline),globaldce,function(sroa<modify-cfg>,instsimplify,simplifycfg<no-speculate-blocks>)");
}

}  // namespace kirc

// tests/files/passes/ checks what each of kirc's own passes does, and what it must leave alone.
#include "compiler/passes/pass_table.h"

#include "compiler/passes/address_faults.h"
#include "compiler/passes/call_chains.h"
#include "compiler/passes/copy_faults.h"
#include "compiler/passes/costly_calls.h"
#include "compiler/passes/flag_order.h"
#include "compiler/passes/lanes.h"
#include "compiler/passes/late.h"
#include "compiler/passes/long_functions.h"
#include "compiler/passes/memory_spaces.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/promote_variables.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

template <bool (*Change)(llvm::Function&)>
bool on_function(llvm::Function& function, const PassContext& /*context*/) {
  return Change(function);
}

template <void (*Change)(llvm::Module&)>
Status on_module(const Unit& /*unit*/, llvm::Module& module) {
  Change(module);
  return {};
}

template <void (*Change)(const Unit&, llvm::Module&)>
Status on_unit(const Unit& unit, llvm::Module& module) {
  Change(unit, module);
  return {};
}

template <Status (*Change)(llvm::Function&, const Quantities&, const Facts&)>
Status with_facts(const Unit& unit, llvm::Module& module) {
  for (const KernelInfo& kernel : unit.kernels) {
    const Quantities quantities(kernel);
    const Facts facts = KIRC_TRY(stated_facts(kernel, quantities));
    KIRC_CHECK(Change(*module.getFunction(kernel.name), quantities, facts));
  }
  return {};
}

Status separate(llvm::Function& kernel, const Quantities& quantities, const Facts& facts) {
  separate_arrays(kernel, quantities, facts);
  return {};
}

void fuse_products_used_once(llvm::Module& module) { fuse_multiply_add(module, Products::UsedOnce); }

Status cast_kernels_to_global_memory(const Unit& unit, llvm::Module& module) {
  for (const KernelInfo& kernel : unit.kernels) cast_to_global_memory(*module.getFunction(kernel.name));
  return {};
}

constexpr bool changes_blocks = false;

#define KIRC_COMBINE "bound-combining,instcombine<no-verify-fixpoint>,unbound-combining"

constexpr auto rows = std::to_array<PassRow>({
    // Before the optimiser.
    {"promote-variables", OwnFunctionPass{promote_variables}},
    {"fuse-multiply-add", OwnModulePass{on_module<fuse_products_used_once>}},
    {"keep-accesses-behind-flags", OwnModulePass{on_module<keep_accesses_behind_flags>}},
    {"apply-restrict", OwnModulePass{on_module<apply_restrict>}},
    {"apply-block-size", OwnModulePass{on_module<apply_block_size>}},
    {"inline-long-chains", OwnModulePass{on_module<inline_long_chains>}},
    {"expand-for-gpu", OwnModulePass{on_module<expand_for_gpu>}},

    // The optimiser, before it knows any fact.
    {"mark-warp-operations", OwnModulePass{on_module<mark_warp_operations>}},
    {"saturate-conversions", OwnModulePass{on_module<saturate_conversions>}},
    {"hold-costly-calls", OwnModulePass{on_module<hold_costly_calls>}},
    {"hoist-costly-calls", OwnFunctionPass{hoist_costly_calls, changes_blocks}},
    {"settle-floats", OwnModulePass{on_unit<settle_floats>}},

    // The rest of the optimiser.
    {"separate-arrays", OwnModulePass{with_facts<separate>}},
    {"apply-facts", OwnModulePass{with_facts<apply_facts>}},
    {"cast-to-global", OwnModulePass{cast_kernels_to_global_memory}},
    {"cast-to-local", OwnModulePass{on_module<cast_to_local_memory>}},
    {"align-shared-arrays", OwnModulePass{on_module<align_shared_arrays>}},
    {"fold-by-ranges", OwnFunctionPass{fold_by_ranges}},
    {"bound-combining", OwnFunctionPass{on_function<bound_combining>}},
    {"unbound-combining", OwnFunctionPass{on_function<unbound_combining>}},
    {"keep-lane-order", OwnFunctionPass{on_function<keep_lane_order>}},
    {"cut-loop-chains", OwnFunctionPass{cut_loop_chains, changes_blocks}},
    {"join-loop-chains", OwnFunctionPass{join_loop_chains, changes_blocks}},
    {"unroll-whole-loops", OwnFunctionPass{unroll_whole_loops, changes_blocks}},
    {"narrow-integers", OwnFunctionPass{narrow_integers}},
    {"reuse-across-rounds", OwnFunctionPass{reuse_across_rounds}},
    {"unroll-inner-loops", OwnFunctionPass{unroll_inner_loops, changes_blocks}},
    {"shape-addresses", OwnFunctionPass{shape_addresses}},
    {"load-early", OwnFunctionPass{load_early}},
    {"batch-divisions", OwnFunctionPass{batch_divisions, changes_blocks}},
    {"split-off-small-divisions", OwnFunctionPass{split_off_small_divisions, changes_blocks}},

    // After the optimiser.
    {"clear-in-words", OwnModulePass{on_module<clear_in_words>}},
    {"convert-in-one-step", OwnModulePass{on_module<convert_in_one_step>}},
    {"hide-approximated-constants", OwnModulePass{on_module<hide_approximated_constants>}},
    {"split-many-accesses", OwnModulePass{on_module<split_many_accesses>}},

    // The NVPTX backend runs these among its own.
    {"fence-wrapping-indices", OwnFunctionPass{on_function<fence_wrapping_indices>}},
    {"remove-index-fences", OwnFunctionPass{on_function<remove_index_fences>}},
    {"hide-extended-indices", OwnFunctionPass{on_function<hide_extended_indices>}},
    {"protect-large-copies", OwnFunctionPass{on_function<protect_large_copies>}},
    {"part-busy-extensions", OwnFunctionPass{on_function<part_busy_extensions>}},
    {"cut-long-blocks", OwnFunctionPass{on_function<cut_long_blocks>, changes_blocks}},

    // LLVM's. The inliner judges each callee after it has been simplified.
    {"always-inline", LlvmModulePass{"always-inline"}},
    {"inline", LlvmModulePass{"cgscc(inline)"}},
    {"inline-and-simplify",
     LlvmModulePass{"cgscc(inline,function(sroa<modify-cfg>,early-cse,simplifycfg),function-attrs)"}},
    {"inline-and-combine",
     LlvmModulePass{"cgscc(inline,function(sroa<modify-cfg>,early-cse,simplifycfg," KIRC_COMBINE
                    ",adce,sroa<modify-cfg>,simplifycfg),function-attrs)"}},
    {"inline-and-fold",
     LlvmModulePass{"cgscc(inline,function(sroa<modify-cfg>,early-cse," KIRC_COMBINE ",simplifycfg))"}},
    {"globaldce", LlvmModulePass{"globaldce"}},
    {"sroa", LlvmFunctionPass{"sroa<modify-cfg>"}},
    {"instsimplify", LlvmFunctionPass{"instsimplify"}},
    {"instcombine", LlvmFunctionPass{KIRC_COMBINE}},
    {"simplifycfg", LlvmFunctionPass{"simplifycfg"}},
    {"simplifycfg-in-place", LlvmFunctionPass{"simplifycfg<no-speculate-blocks>"}},
    {"infer-address-spaces", LlvmFunctionPass{"infer-address-spaces"}},
    {"early-cse", LlvmFunctionPass{"early-cse"}},
    {"early-cse-memssa", LlvmFunctionPass{"early-cse<memssa>"}},
    // gvn does not use MemorySSA, and would take cubic time to keep it up to date.
    {"gvn", LlvmFunctionPass{"invalidate<memoryssa>,gvn"}},
    {"dse", LlvmFunctionPass{"dse"}},
    {"loop-simplify", LlvmFunctionPass{"loop-simplify"}},
    {"lcssa", LlvmFunctionPass{"lcssa"}},
    {"loop-rotate-licm", LlvmFunctionPass{"loop-mssa(loop-rotate,licm)"}},
    {"licm-loop-deletion",
     LlvmFunctionPass{"cut-loop-chains,loop-mssa(licm,loop-deletion),join-loop-chains"}},
    {"unroll-where-asked", LlvmFunctionPass{"unroll-where-asked"}},
    {"separate-const-offset-from-gep", LlvmFunctionPass{"separate-const-offset-from-gep"}},
    {"slsr", LlvmFunctionPass{"slsr"}},
    {"nary-reassociate", LlvmFunctionPass{"nary-reassociate"}},
    {"loop-reduce", LlvmFunctionPass{"loop(canon-freeze,loop-reduce)"}},
    {"load-store-vectorizer", LlvmFunctionPass{"load-store-vectorizer"}},
});

}  // namespace

std::span<const PassRow> pass_rows() { return rows; }

const PassRow* find_pass(std::string_view name) {
  const auto* const found = std::ranges::find(rows, name, &PassRow::name);
  return found != rows.end() ? found : nullptr;
}

}  // namespace kirc

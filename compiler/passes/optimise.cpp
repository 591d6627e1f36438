// The optimiser: which passes run, and in what order. pass_table.cpp says what each name stands for.
#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CallGraph.h>

#include "compiler/analysis/waiting.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/run_passes.h"
#include "compiler/passes/tune.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

// Ranges come in three times: a loop's bounds are clearer once it is rotated, and once its inner loops are
// gone.
PassList simplifying(bool is_gpu, bool unrolls, bool has_facts) {
  return {
      {"infer-address-spaces", is_gpu},
      "fold-by-ranges",
      "instcombine",
      "simplifycfg",
      {"keep-lane-order", is_gpu},
      "loop-rotate-licm",
      "fold-by-ranges",
      {"instcombine", has_facts},
      "simplifycfg",
      "cut-loop-chains",
      "unroll-where-asked",
      {"unroll-whole-loops", unrolls},
      "sroa",
      "early-cse-memssa",
      "fold-by-ranges",
      "instcombine",
      "simplifycfg",
      {"keep-lane-order", is_gpu},
      "gvn",
      "dse",
      "licm-loop-deletion",
  };
}

// No instcombine follows: it would widen again what is narrowed here.
PassList finishing(bool is_gpu, bool unrolls, const TuningChoices& choices) {
  return {
      "narrow-integers",
      {"cut-loop-chains", unrolls},
      {"reuse-across-rounds", unrolls},
      {"unroll-inner-loops", unrolls},
      {"shape-addresses", unrolls},
      "early-cse-memssa",
      "simplifycfg",
      {"load-early", is_gpu},
      {"batch-divisions", is_gpu && choices.batches_divisions},
      {"split-off-small-divisions", unrolls},
      "globaldce",
  };
}

// It knows no fact, so every variant goes on from the same code.
//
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
  // Numba carries whole arrays round its loops as structures, which must come apart first. What is fused
  // after this depends on the same simplifications.
  const bool combines = unit.is_imported || unit.arithmetic.fusion == Fusion::AfterInlining;
  const PassList optimising{combines ? "inline-and-combine" : "inline-and-simplify", "hoist-costly-calls"};
  KIRC_CHECK(run_passes(unit, module, unit.options.opt_level > 0 ? optimising : PassList{"always-inline"}));
  for (llvm::Function* function : kept) function->setLinkage(llvm::Function::InternalLinkage);
  return run_passes(unit, module, {"globaldce"});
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
  if (!is_variant(unit)) return {};
  const auto refusal = [&](std::string_view reason) {
    return to_error({cat(quote(unit.kernels.front().name), " can have no variants, since ", reason)},
                    ErrorKind::Input);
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

}  // namespace

Status optimise(Unit& unit, llvm::Module& module, Destination destination, const TuningRequest& request,
                Tuned& tuned) {
  const bool is_gpu = destination == Destination::Gpu;
  const bool optimises = unit.options.opt_level > 0;
  // The CPU device unrolls and shapes addresses only in a variant, so that tests can run those passes.
  // Otherwise it must see every bit of a wild index, and each copy of an access gets a guard, which takes
  // longer to compile than most launches run.
  const bool unrolls = is_gpu || is_variant(unit);
  TuningChoices choices = choices_for(request.tuning, has_facts(unit));
  const auto run = [&](const PassList& passes) { return run_passes(unit, module, passes, choices); };

  KIRC_CHECK(run({"mark-warp-operations",
                  {"saturate-conversions", is_gpu},
                  {"hold-costly-calls", is_gpu && optimises}}));
  KIRC_CHECK(flatten(unit, module));
  if (is_gpu) KIRC_CHECK(refuse_unsafe_variant(unit, module));
  KIRC_CHECK(run({{"settle-floats", is_gpu}}));
  if (!optimises) return {};

  KIRC_CHECK(run({
      "separate-arrays",
      "apply-facts",
      {"cast-to-global", is_gpu},
      {"cast-to-local", is_gpu},
      {"align-shared-arrays", is_gpu},
  }));
  Tuner tuner(unit, module, request, is_gpu);
  KIRC_CHECK(tuner.run(TuningRow::Moment::Early));
  if (const Status simplified = run(simplifying(is_gpu, unrolls, has_facts(unit))); !simplified) {
    // A loop's count may be known, and too large to unroll as asked, only in a variant.
    const Error& error = simplified.error();
    if (!is_variant(unit) || error.kind != ErrorKind::Input) return error;
    return to_error({error.diagnostics[0].message}, error.kind);
  }
  KIRC_CHECK(tuner.run(TuningRow::Moment::Late));
  choices = choices_for(tuner.tuning(), has_facts(unit));
  KIRC_CHECK(run(finishing(is_gpu, unrolls, choices)));
  if (unrolls && !is_gpu) KIRC_CHECK(rehearse_backend(unit, module));
  tuned = tuner.finish();
  if (unit.options.remarks) llvm::append_range(unit.diagnostics, tuned.remarks);
  return tuned.plan != LaunchPlan() ? describe_launch(unit.kernels.front(), tuned.plan) : Status();
}

Status choose_instructions(const Unit& unit) {
  return run_passes(unit, *unit.module,
                    {
                        "clear-in-words",
                        {"convert-in-one-step", unit.arithmetic.ptx_conversions},
                        "hide-approximated-constants",
                        "split-many-accesses",
                    });
}

Status inline_only(const Unit& unit, llvm::Module& module) {
  // A load that is moved out of its `if` would seem to race.
  return run_passes(unit, module, {"inline", "globaldce", "sroa", "instsimplify", "simplifycfg-in-place"});
}

}  // namespace kirc

// The optimiser: which passes run, and in what order.
#include <llvm/Target/TargetMachine.h>

#include <cstdlib>

#include "compiler/passes/passes.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

constexpr std::string_view combine = "instcombine<no-verify-fixpoint>";

// A kernel's pointers are to global memory. Saying so first tells them from shared and local arrays.
void cast_to_global_memory(llvm::Function& kernel) {
  llvm::IRBuilder<> builder(&kernel.getEntryBlock(), kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (llvm::Argument& argument : kernel.args()) {
    if (argument.getType() != builder.getPtrTy() || argument.use_empty() || argument.hasByValAttr()) continue;
    llvm::Value* global = builder.CreateAddrSpaceCast(&argument, builder.getPtrTy(ir::Global));
    argument.replaceUsesWithIf(builder.CreateAddrSpaceCast(global, builder.getPtrTy()),
                               [&](const llvm::Use& use) { return use.getUser() != global; });
  }
}

Status specialise(const KernelInfo& info, llvm::Function& kernel) {
  const Quantities quantities(info);
  Facts facts = KIRC_TRY(parse_facts(quantities, info.assumptions));
  if (info.block) {
    facts[0] = Bound::exactly(info.block->x);
    facts[1] = Bound::exactly(info.block->y);
    facts[2] = Bound::exactly(info.block->z);
  }
  separate_arrays(kernel, quantities, facts);
  apply_facts(kernel, quantities, facts);
  return {};
}

std::string expand(std::string text) {
  for (size_t at; (at = text.find("IC")) != std::string::npos;) text.replace(at, 2, combine);
  return text;
}

}  // namespace

Status optimise(const Unit& unit, llvm::Module& module, Destination destination) {
  const bool is_gpu = destination == Destination::Gpu;
  const TuningChoices tuning = KIRC_TRY(parse_tuning(unit.options.tuning));
  const auto run = [&](std::string_view pipeline) { return run_passes(module, *unit.machine, pipeline, tuning); };
  if (unit.options.opt_level == 0) {
    KIRC_CHECK(run("always-inline,globaldce"));
    if (is_gpu) settle_floats(unit, module);
    return {};
  }
  const char* a = std::getenv("PA");
  KIRC_CHECK(run(a ? a : "cgscc(inline,function(sroa<modify-cfg>,early-cse,simplifycfg,adce),function-attrs),globaldce"));
  if (is_gpu) settle_floats(unit, module);
  bool has_facts = false;
  for (const KernelInfo& info : unit.kernels) {
    llvm::Function& kernel = *module.getFunction(info.name);
    KIRC_CHECK(specialise(info, kernel));
    has_facts |= !info.assumptions.empty();
    if (is_gpu) cast_to_global_memory(kernel);
  }
  const bool in_full = is_gpu || has_facts;
  const char* b = std::getenv("PB");
  KIRC_CHECK(run(expand(b ? b : cat("function(", is_gpu ? "infer-address-spaces," : "",
                 "IC,simplifycfg,fold-by-ranges,IC,simplifycfg,loop-mssa(loop-rotate,licm),fold-by-ranges,IC,simplifycfg,"
                 "unroll-where-asked,", in_full ? "unroll-whole-loops," : "",
                 "sroa<modify-cfg>,early-cse<memssa>,fold-by-ranges,IC,simplifycfg,gvn,dse,loop-mssa(licm,loop-deletion))"))));
  if (tuning.merging.count > 1) {
    const Facts facts = KIRC_TRY(parse_facts(Quantities(unit.kernels[0]), unit.kernels[0].assumptions));
    Dim3 block{facts[0].least, facts[1].least, facts[2].least};
    KIRC_CHECK(run("function(simplifycfg,loop-simplify,lcssa)"));
    if (!merge_threads(*module.getFunction(unit.kernels[0].name), tuning.merging, block)) return Error(ErrorKind::Option, "no merging");
    KIRC_CHECK(unit.verify());
    KIRC_CHECK(run("function(simplifycfg,fold-by-ranges,early-cse<memssa>,simplifycfg)"));
  }
  const char* c = std::getenv("PC");
  return run(expand(c ? c : cat("function(narrow-integers,", in_full ? "reuse-across-rounds,unroll-inner-loops,shape-addresses," : "", "early-cse<memssa>,simplifycfg", is_gpu ? ",load-early,batch-divisions" : "", "),globaldce")));
}

void inline_only(const Unit& unit, llvm::Module& module) {
  // A load that is moved out of its `if` would seem to race.
  std::ignore = run_passes(
      module, *unit.machine,
      "cgscc(inline),globaldce,function(sroa<modify-cfg>,instsimplify,simplifycfg<no-speculate-blocks>)");
}

}  // namespace kirc

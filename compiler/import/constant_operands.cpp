// libNVVM looks at an intrinsic's operands after it has inlined, so a wrapper may pass one that must be
// constant. A copy of the module is inlined to learn the values, and the call becomes a choice among them.
// The module itself is not optimised this early, and the choice folds away once it is.
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "compiler/import/steps.h"
#include "compiler/passes/run_passes.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::importing {
namespace {

using llvm::Value;

// The verifier lets pass an intrinsic that it does not know.
constexpr std::string_view disguise = "llvm.with.late.operands.";

// A call, and those of its operands that must be constant and are not yet.
struct Site {
  llvm::CallInst* call;
  llvm::SmallVector<unsigned, 2> operands;
  std::vector<llvm::SmallVector<llvm::Constant*, 2>> choices;
};

llvm::Function* undisguised(llvm::Function& function) {
  llvm::StringRef name = function.getName();
  if (!name.consume_front(disguise)) return &function;
  return llvm::cast<llvm::Function>(
      function.getParent()->getOrInsertFunction(name, function.getFunctionType()).getCallee());
}

llvm::SmallVector<unsigned, 2> late_operands(const llvm::CallInst& call, const llvm::Function& callee) {
  const std::optional<unsigned> mode = mode_operand(callee.getName());
  llvm::SmallVector<unsigned, 2> late;
  for (const llvm::Use& operand : call.args()) {
    const unsigned at = operand.getOperandNo();
    if (!llvm::isa<llvm::ConstantInt, llvm::ConstantFP>(operand) &&
        (at == mode || callee.hasParamAttribute(at, llvm::Attribute::ImmArg)))
      late.push_back(at);
  }
  return late;
}

std::string marker_name(size_t site) { return cat("kirc.site.", site); }

// In it, a call of a marker shows the operands of each copy of a site.
Result<std::unique_ptr<llvm::Module>> inlined_copy(const Unit& unit, llvm::ArrayRef<Site> sites) {
  llvm::ValueToValueMapTy copies;
  std::unique_ptr<llvm::Module> copy = llvm::CloneModule(*unit.module, copies);
  for (const auto& [number, site] : llvm::enumerate(sites)) {
    auto* call = llvm::cast<llvm::CallInst>(copies[site.call]);
    llvm::IRBuilder<> builder(call);
    llvm::SmallVector<Value*> operands;
    for (const unsigned at : site.operands) operands.push_back(call->getArgOperand(at));
    call_named(builder, marker_name(number), builder.getVoidTy(), operands);
  }
  const auto holders = functions_reaching(*copy, [](llvm::Instruction& instruction) {
    const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    return call != nullptr && call->getCalledOperand()->getName().starts_with("kirc.site.");
  });
  for (llvm::Function& function : *copy) {
    function.removeFnAttr(llvm::Attribute::OptimizeNone);
    function.removeFnAttr(llvm::Attribute::NoInline);
    if (!holders.contains(&function) || calls_to(&function).empty()) continue;
    function.setLinkage(llvm::Function::InternalLinkage);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  KIRC_CHECK(run_passes(unit, *copy, {"inline-and-fold", "globaldce"}));
  return copy;
}

// False if an operand is still not constant.
bool find_choices(Site& site, llvm::Function* marker) {
  for (const llvm::CallInst* call : calls_to(marker)) {
    llvm::SmallVector<llvm::Constant*, 2> values;
    for (Value* operand : call->args()) {
      if (!llvm::isa<llvm::ConstantInt, llvm::ConstantFP>(operand)) return false;
      values.push_back(llvm::cast<llvm::Constant>(operand));
    }
    if (!llvm::is_contained(site.choices, values)) site.choices.push_back(values);
  }
  return true;
}

// Only a caller in other code can pass a value that is none of the choices, and that traps.
void branch_on_choices(const Site& site) {
  llvm::CallInst* call = site.call;
  llvm::Function* callee = undisguised(*call->getCalledFunction());
  llvm::BasicBlock* head = call->getParent();
  llvm::BasicBlock* tail = head->splitBasicBlock(call);
  head->getTerminator()->eraseFromParent();
  llvm::IRBuilder<> builder(call);
  llvm::PHINode* result =
      call->use_empty() || site.choices.empty() ? nullptr : builder.CreatePHI(call->getType(), 2);
  const auto new_block = [&] {
    return llvm::BasicBlock::Create(call->getContext(), "", head->getParent(), tail);
  };
  builder.SetInsertPoint(head);
  for (const auto& values : site.choices) {
    auto* chosen = llvm::cast<llvm::CallInst>(call->clone());
    chosen->setCalledFunction(callee);
    llvm::SmallVector<Value*> matches;
    for (const auto& [at, value] : llvm::zip_equal(site.operands, values)) {
      llvm::Type* bits = builder.getIntNTy(value->getType()->getPrimitiveSizeInBits());
      matches.push_back(builder.CreateICmpEQ(builder.CreateBitCast(call->getArgOperand(at), bits),
                                             builder.CreateBitCast(value, bits)));
      chosen->setArgOperand(at, value);
    }
    llvm::BasicBlock* yes = new_block();
    llvm::BasicBlock* no = new_block();
    builder.CreateCondBr(builder.CreateAnd(matches), yes, no);
    builder.SetInsertPoint(yes);
    builder.Insert(chosen);
    builder.CreateBr(tail);
    if (result != nullptr) result->addIncoming(chosen, yes);
    builder.SetInsertPoint(no);
  }
  builder.CreateIntrinsic(builder.getVoidTy(), llvm::Intrinsic::trap, {});
  builder.CreateUnreachable();
  if (!call->use_empty() && result == nullptr)
    call->replaceAllUsesWith(llvm::PoisonValue::get(call->getType()));
  replace_instruction(call, result);
}

}  // namespace

void disguise_late_operands(llvm::Module& module) {
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(module)) {
    llvm::Function* callee = call->getCalledFunction();
    if (llvm::SmallVector<llvm::Type*> overloads;
        callee == nullptr || !llvm::Intrinsic::getIntrinsicSignature(callee, overloads))
      continue;
    const auto late = late_operands(*call, *callee);
    if (late.empty()) continue;
    for (unsigned at = 0; at < call->arg_size(); ++at) call->removeParamAttr(at, llvm::Attribute::ImmArg);
    call->setCalledFunction(
        module.getOrInsertFunction(cat(disguise, callee->getName().str()), callee->getFunctionType()));
  }
}

Status settle_late_operands(Unit& unit) {
  std::vector<Site> sites;
  for (llvm::Function& function : *unit.module) {
    if (!function.isIntrinsic()) continue;
    for (llvm::CallInst* call : calls_to(&function)) {
      const llvm::Function& callee = *undisguised(function);
      if (const auto late = late_operands(*call, callee); !late.empty()) sites.push_back({call, late});
    }
  }
  if (sites.empty()) return {};
  const std::unique_ptr<llvm::Module> copy = KIRC_TRY(inlined_copy(unit, sites));
  for (const auto& [number, site] : llvm::enumerate(sites)) {
    if (find_choices(site, copy->getFunction(marker_name(number)))) continue;
    llvm::Type* type = site.call->getArgOperand(site.operands[0])->getType();
    if (site.operands.size() > 1 || !type->isIntegerTy(1)) {
      return error_at(unit, *site.call,
                      cat("operand ", site.operands[0] + 1, " of ",
                          quote(undisguised(*site.call->getCalledFunction())->getName()),
                          " is not one of its constants, even after inlining"));
    }
    site.choices = {{llvm::ConstantInt::getFalse(type)}, {llvm::ConstantInt::getTrue(type)}};
  }
  for (const Site& site : sites) branch_on_choices(site);
  return {};
}

}  // namespace kirc::importing

// libNVVM's llvm.nvvm.hmma.* as LLVM's llvm.nvvm.wmma.*, which have the layout in their names, and hold two
// f16 in a vector where libNVVM has an i32.
#include <llvm/ADT/StringExtras.h>

#include "compiler/import/steps.h"
#include "compiler/support/text.h"

namespace kirc::importing {
namespace {

using llvm::StringRef;
using llvm::Value;

constexpr StringRef prefix = "llvm.nvvm.hmma.";

// Empty if `layout` is out of range. `parts` is the name after the prefix: the shape, the operation, and so
// on.
std::string wmma_name(llvm::ArrayRef<StringRef> parts, uint64_t layout) {
  const auto order = [](uint64_t bit) { return bit == 0 ? ".row" : ".col"; };
  const std::string start = cat("llvm.nvvm.wmma.", parts[0].str());
  if (parts[1] == "mma" && layout < 4)
    return cat(start, ".mma", order(layout / 2), order(layout % 2), '.', parts[2].str(), '.', parts[3].str());
  if (layout > 1 || (parts[1] != "ld" && parts[1] != "st")) return {};
  return cat(start, parts[1] == "st" ? ".store.d" : ".load." + parts[2].str(), order(layout), ".stride.",
             parts[2] == "c" ? parts[3].str() : "f16");
}

bool fits(llvm::Type* given, llvm::Type* wanted) { return llvm::CastInst::isBitCastable(given, wanted); }

}  // namespace

std::optional<unsigned> matrix_layout_operand(StringRef name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  return name.contains(".mma.") ? 0 : 2;
}

bool replace_matrix_operation(llvm::CallInst& call, StringRef name) {
  const auto parts = llvm::to_vector(llvm::split(name.substr(prefix.size()), '.'));
  llvm::SmallVector<Value*> operands(call.args());
  if (parts.size() < 4 || operands.size() < 3) return false;
  const bool multiplies = parts[1] == "mma";
  const auto* layout = llvm::dyn_cast<llvm::ConstantInt>(operands[multiplies ? 0 : 2]);
  if (layout == nullptr || (!multiplies && !operands[0]->getType()->isPointerTy())) return false;
  const llvm::Intrinsic::ID intrinsic =
      llvm::Intrinsic::lookupIntrinsicID(wmma_name(parts, layout->getLimitedValue()));
  if (intrinsic == llvm::Intrinsic::not_intrinsic) return false;

  llvm::SmallVector<llvm::Type*> overloads;
  if (multiplies) {
    operands.erase(operands.begin(),
                   operands.begin() + 2);  // PTX has dropped saturation, and libNVVM ignores it
  } else {
    overloads.push_back(operands[0]->getType());
    operands.push_back(operands[1]);  // the stride comes last
    operands.erase(operands.begin() + 1, operands.begin() + 3);
  }
  llvm::Function* callee = llvm::Intrinsic::getOrInsertDeclaration(call.getModule(), intrinsic, overloads);
  const llvm::ArrayRef<llvm::Type*> results = call.getType()->subtypes();
  if (!std::ranges::equal(operands, callee->getFunctionType()->params(), fits, &Value::getType) ||
      call.getType()->getTypeID() != callee->getReturnType()->getTypeID() ||
      !std::ranges::equal(callee->getReturnType()->subtypes(), results, fits))
    return false;

  llvm::IRBuilder<> builder(&call);
  for (const auto& [operand, parameter] : llvm::zip_equal(operands, callee->args()))
    operand = builder.CreateBitCast(operand, parameter.getType());
  llvm::CallInst* operation = builder.CreateCall(callee, operands);
  operation->setConvergent();
  Value* fragment = results.empty() ? nullptr : llvm::PoisonValue::get(call.getType());
  for (unsigned at = 0; at < results.size(); ++at) {
    fragment = builder.CreateInsertValue(
        fragment, builder.CreateBitCast(builder.CreateExtractValue(operation, at), results[at]), at);
  }
  replace_instruction(&call, fragment);
  return true;
}

}  // namespace kirc::importing

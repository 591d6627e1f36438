// LLVM takes `x < y ? x : y` for a minimum even where both may be zeros, and then lets it give either zero:
// instcombine turns the test round, and the NVPTX backend writes `min`. Both ask `matchSelectPattern`, and
// the linker sends their calls here (`--wrap` in CMakeLists.txt).
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Operator.h>

#define KIRC_MATCH_SELECT "_ZN4llvm18matchSelectPatternEPNS_5ValueERS1_S2_PNS_11Instruction7CastOpsEj"

namespace kirc {
namespace {

bool may_be_zero(const llvm::Value* value) {
  const auto* number = llvm::dyn_cast<llvm::ConstantFP>(value);
  return number == nullptr || number->isZero();
}

}  // namespace

using MatchSelect = llvm::SelectPatternResult(llvm::Value*, llvm::Value*&, llvm::Value*&,
                                              llvm::Instruction::CastOps*, unsigned);
MatchSelect real_match_select asm("__real_" KIRC_MATCH_SELECT);
MatchSelect wrapped_match_select asm("__wrap_" KIRC_MATCH_SELECT);

llvm::SelectPatternResult wrapped_match_select(llvm::Value* select, llvm::Value*& first, llvm::Value*& second,
                                               llvm::Instruction::CastOps* conversion, unsigned depth) {
  const llvm::SelectPatternResult found = real_match_select(select, first, second, conversion, depth);
  if (found.Flavor != llvm::SPF_FMINNUM && found.Flavor != llvm::SPF_FMAXNUM) return found;
  const auto* chosen = llvm::dyn_cast<llvm::FPMathOperator>(select);
  const bool ignores_sign = chosen != nullptr && chosen->hasNoSignedZeros();
  if (ignores_sign || !may_be_zero(first) || !may_be_zero(second)) return found;
  return {llvm::SPF_UNKNOWN, llvm::SPNB_NA, false};
}

}  // namespace kirc

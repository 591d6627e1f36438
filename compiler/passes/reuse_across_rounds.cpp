// An iteration often tests a value's square at its end, and the next begins with the same square.
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/passes/function_passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using namespace llvm::PatternMatch;
using llvm::Value;

bool reuse(llvm::Instruction& product, const llvm::Loop& loop, const llvm::DominatorTree& dominators) {
  Value* a = nullptr;
  Value* b = nullptr;
  const bool is_negated = match(&product, m_c_FMul(m_FNeg(m_Value(a)), m_Value(b)));
  if (!is_negated && !match(&product, m_FMul(m_Value(a), m_Value(b)))) return false;
  llvm::BasicBlock* header = loop.getHeader();
  llvm::BasicBlock* before = loop.getLoopPredecessor();
  llvm::BasicBlock* latch = loop.getLoopLatch();
  const auto is_variable = [&](Value* value) {
    return llvm::isa<llvm::PHINode>(value) && llvm::cast<llvm::PHINode>(value)->getParent() == header;
  };
  if (!is_variable(a) || !is_variable(b)) return false;
  Value* next_a = a->DoPHITranslation(header, latch);
  Value* next_b = b->DoPHITranslation(header, latch);
  if (llvm::isa<llvm::Constant>(next_a)) return false;
  for (llvm::User* earlier : next_a->users()) {
    if (earlier == &product || !match(earlier, m_c_FMul(m_Specific(next_a), m_Specific(next_b))) ||
        !dominators.dominates(earlier, latch->getTerminator()))
      continue;
    llvm::IRBuilder<> builder(before->getTerminator());
    Value* first =
        builder.CreateFMul(a->DoPHITranslation(header, before), b->DoPHITranslation(header, before));
    llvm::PHINode* kept = llvm::PHINode::Create(product.getType(), 2, "", header->begin());
    kept->addIncoming(first, before);
    kept->addIncoming(earlier, latch);
    builder.SetInsertPoint(&product);
    replace_instruction(&product, is_negated ? builder.CreateFNeg(kept) : kept);
    return true;
  }
  return false;
}

}  // namespace

bool reuse_across_rounds(llvm::Function& function, const PassContext& context) {
  const llvm::LoopInfo& loops = context.analyses.getResult<llvm::LoopAnalysis>(function);
  bool changed = false;
  for (llvm::BasicBlock& block : function) {
    const llvm::Loop* loop = loops.getLoopFor(&block);
    if (loop == nullptr || !loop->getHeader()->hasNPredecessors(2) || loop->getLoopPredecessor() == nullptr)
      continue;
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(block))
      changed |= reuse(instruction, *loop, context.analyses.getResult<llvm::DominatorTreeAnalysis>(function));
  }
  return changed;
}

}  // namespace kirc

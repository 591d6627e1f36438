#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"

namespace kirc::lowering {
namespace {

llvm::MDNode* unroll_metadata(llvm::LLVMContext& context, int unroll) {
  llvm::SmallVector<llvm::Metadata*> hint{
      llvm::MDString::get(context, unroll == kir::unroll_fully ? "llvm.loop.unroll.full"
                                   : unroll == 1               ? "llvm.loop.unroll.disable"
                                                               : "llvm.loop.unroll.count")};
  if (unroll > 1)
    hint.push_back(
        llvm::ConstantAsMetadata::get(llvm::ConstantInt::get(llvm::Type::getInt32Ty(context), unroll)));
  llvm::MDNode* loop = llvm::MDNode::getDistinct(context, {nullptr, llvm::MDNode::get(context, hint)});
  loop->replaceOperandWith(0, loop);
  return loop;
}

}  // namespace

void FunctionLowering::lower(const kir::Block& block) {
  for (const kir::Stmt& statement : block) {
    locate(statement.span);
    std::visit([this](const auto& node) { lower(node); }, statement.node);
  }
}

void FunctionLowering::lower(const kir::Declare& declare) {
  const kir::Variable& variable = *declare.variable;
  if (variable.kind == kir::VariableKind::Local && declare.value != nullptr) {
    const Leaves array = declared_array(variable);
    builder_.CreateMemSet(array[0], builder_.getInt8(0), variable.type->size, array_alignment(variable));
    return bind(variable, array);
  }
  if (declare.value != nullptr && holds_copy_in_place(*declare.value)) {
    const Place place = new_place(variable.type, variable.name);
    initialise(place, *declare.value);
    places_[&variable] = place;
    return;
  }
  bind(variable, declare.value != nullptr ? lower(*declare.value) : declared_array(variable));
}

void FunctionLowering::lower(const kir::Assign& assign) {
  if (is_copied_in_place(*assign.value)) return assign_in_place(*assign.place, *assign.value);
  if (assign.old == nullptr) {
    const Leaves value = lower(*assign.value);
    return store(place_of(*assign.place), value);
  }
  const Place place = place_of(*assign.place);
  bind(*assign.old, load(place));
  store(place, lower(*assign.value));
}

void FunctionLowering::lower(const kir::If& statement) {
  llvm::BasicBlock* end = new_block("endif");
  for (const kir::Arm& arm : statement.arms) {
    // An arm that cannot run is left out, and with it any need for libdevice or a newer target.
    Value* condition = arm.condition != nullptr ? lower_scalar(*arm.condition) : builder_.getTrue();
    if (condition == builder_.getFalse()) continue;
    if (condition == builder_.getTrue()) {
      lower(arm.body);
      break;
    }
    llvm::BasicBlock* then = new_block("then");
    llvm::BasicBlock* otherwise = new_block("else");
    builder_.CreateCondBr(condition, then, otherwise);
    start_block(then);
    lower(arm.body);
    builder_.CreateBr(end);
    start_block(otherwise);
  }
  builder_.CreateBr(end);
  start_block(end);
}

void FunctionLowering::lower(const kir::Loop& loop) {
  const LoopTargets targets{new_block("next"), new_block("done")};
  const auto* range = std::get_if<kir::Range>(&loop.control);
  llvm::BranchInst* back = range != nullptr
                               ? lower_range(*range, loop.body, targets)
                               : lower_while(*std::get<const kir::Expr*>(loop.control), loop.body, targets);
  if (loop.unroll != kir::unroll_as_wanted) {
    back->setMetadata(llvm::LLVMContext::MD_loop, unroll_metadata(function_.getContext(), loop.unroll));
  }
  start_block(targets.exit);
}

// Leaves the builder at the start of `targets.next`.
void FunctionLowering::lower_loop_body(const kir::Block& body, LoopTargets targets) {
  const llvm::DebugLoc header = builder_.getCurrentDebugLocation();
  loops_.push_back(targets);
  lower(body);
  loops_.pop_back();
  builder_.SetCurrentDebugLocation(header);
  builder_.CreateBr(targets.next);
  start_block(targets.next);
}

llvm::BranchInst* FunctionLowering::lower_while(const kir::Expr& condition, const kir::Block& body,
                                                LoopTargets targets) {
  llvm::BasicBlock* test = new_block("while");
  llvm::BasicBlock* inside = new_block("body");
  builder_.CreateBr(test);
  start_block(test);
  builder_.CreateCondBr(lower_scalar(condition), inside, targets.exit);
  start_block(inside);
  lower_loop_body(body, targets);
  return builder_.CreateBr(test);
}

llvm::BranchInst* FunctionLowering::lower_range(const kir::Range& range, const kir::Block& body,
                                                LoopTargets targets) {
  using kir::BinaryOp;
  const TypeRef type = range.counter->type;
  Value* start = lower_scalar(*range.start);
  Value* stop = lower_scalar(*range.stop);
  Value* step = lower_scalar(*range.step);
  Value* zero = llvm::Constant::getNullValue(step->getType());
  Value* forward = compare(BinaryOp::Greater, step, zero, type);
  const auto comes_before = [&](Value* counter, Value* limit) {
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(forward);
    if (known != nullptr)
      return compare(known->isOne() ? BinaryOp::Less : BinaryOp::Greater, counter, limit, type);
    Value* below = compare(BinaryOp::Less, counter, limit, type);
    return builder_.CreateSelect(forward, below, compare(BinaryOp::Greater, counter, limit, type));
  };

  // With a longer step, `counter + step` may overflow before it passes `stop`, so test before adding.
  const bool is_unit = range.step->integer() == 1 || range.step->integer() == -1;
  Value* last =
      is_unit ? nullptr
              : builder_.CreateBinaryIntrinsic(
                    type->is_signed() ? llvm::Intrinsic::ssub_sat : llvm::Intrinsic::usub_sat, stop, step);
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  llvm::BasicBlock* inside = new_block("for");
  builder_.CreateCondBr(builder_.CreateAnd(comes_before(start, stop), builder_.CreateIsNotNull(step)), inside,
                        targets.exit);
  start_block(inside);
  llvm::PHINode* counter = builder_.CreatePHI(start->getType(), 2, "counter");
  counter->addIncoming(start, before);
  bind(*range.counter, {counter});
  lower_loop_body(body, targets);

  if (!is_unit) {
    llvm::BasicBlock* advance = new_block("advance");
    builder_.CreateCondBr(comes_before(counter, last), advance, targets.exit);
    start_block(advance);
  }
  Value* next = builder_.CreateAdd(counter, step, "", !type->is_signed(), type->is_signed());
  counter->addIncoming(next, builder_.GetInsertBlock());
  return is_unit ? builder_.CreateCondBr(comes_before(next, stop), inside, targets.exit)
                 : builder_.CreateBr(inside);
}

void FunctionLowering::lower(const kir::Jump& jump) {
  const LoopTargets& loop = loops_[jump.loop_depth];
  builder_.CreateBr(jump.is_break ? loop.exit : loop.next);
  start_block(new_block("unreachable"));
}

void FunctionLowering::lower(const kir::Assert& statement) {
  fail_unless(lower_scalar(*statement.condition), FailureKind::Assertion, statement.message,
              builder_.getInt64(0), builder_.getInt64(0));
}

void FunctionLowering::lower(const kir::Evaluate& statement) { lower(*statement.expr); }

void FunctionLowering::fail_unless(Value* holds, FailureKind kind, std::string_view text, Value* value,
                                   Value* limit) {
  if (holds == builder_.getTrue()) return;
  llvm::BasicBlock* failed = new_block("failed");
  llvm::BasicBlock* passed = new_block("passed");
  builder_.CreateCondBr(holds, passed, failed);
  start_block(failed);
  call_named(builder_, ir::fail, builder_.getVoidTy(),
             {builder_.getInt32(static_cast<uint32_t>(kind)), module_.string(text), value, limit});
  const bool goes_on = module_.options().for_checker && kind != FailureKind::Assertion;
  goes_on ? void(builder_.CreateBr(passed)) : void(builder_.CreateUnreachable());
  start_block(passed);
}

}  // namespace kirc::lowering

// Numba's IR is full of what LLVM calls undefined, and its programs rely on what libNVVM's code then does.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/import/float_remainders.h"
#include "compiler/import/helpers.h"
#include "compiler/import/integer_divisions.h"
#include "compiler/import/steps.h"
#include "compiler/passes/copy_faults.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_effects.h"

namespace kirc::importing {
namespace {

using llvm::Instruction;
using llvm::Value;

constexpr llvm::Align widest_access = llvm::Align::Constant<16>();

// Lets `wrap` build on the instruction's result, and gives what it returns to the instruction's old users.
void wrap_result(Instruction& instruction, llvm::function_ref<Value*(llvm::IRBuilder<>&)> wrap) {
  llvm::IRBuilder<> builder(instruction.getNextNode());
  builder.SetCurrentDebugLocation(instruction.getDebugLoc());
  const auto uses = llvm::to_vector(llvm::make_pointer_range(instruction.uses()));
  Value* wrapped = wrap(builder);
  for (llvm::Use* use : uses) use->set(wrapped);
}

// PTX reads the low 32 bits of the count, and shifts every bit out when that is the width or more.
void clamp_shift(Instruction& shift) {
  llvm::Type* type = shift.getType();
  const unsigned width = type->getScalarSizeInBits();
  Value* count = shift.getOperand(1);
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
      known != nullptr && known->getValue().ult(width))
    return;
  llvm::IRBuilder<> builder(&shift);
  if (width > 32) count = builder.CreateTrunc(count, type->getWithNewBitWidth(32));
  Value* last = llvm::ConstantInt::get(count->getType(), width - 1);
  if (shift.isArithmeticShift()) count = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, count, last);
  shift.setOperand(1, builder.CreateZExt(count, type));
  if (shift.isArithmeticShift()) return;
  wrap_result(shift, [&](llvm::IRBuilder<>& after) {
    return after.CreateSelect(after.CreateICmpULE(count, last), &shift, llvm::Constant::getNullValue(type));
  });
}

// The instruction saturates, at 16 bits or more. A constant out of range would be poison, and LLVM would take
// an unsigned byte from a signed conversion.
void settle_conversion(llvm::CastInst& conversion) {
  llvm::IRBuilder<> builder(&conversion);
  llvm::Type* type = conversion.getType();
  llvm::Type* wide = type->getWithNewBitWidth(std::max(type->getScalarSizeInBits(), 16U));
  Value* whole =
      builder.Insert(llvm::CastInst::Create(conversion.getOpcode(), conversion.getOperand(0), wide));
  replace_instruction(&conversion, builder.CreateTrunc(builder.CreateFreeze(whole), type));
}

// Numba finds the elements of a strided array with integers, which hides the array and its address space.
void restore_pointer(llvm::IntToPtrInst& cast) {
  namespace pattern = llvm::PatternMatch;
  Value* base = nullptr;
  Value* offset = nullptr;
  if (!pattern::match(cast.getOperand(0),
                      pattern::m_Add(pattern::m_OneUse(pattern::m_PtrToInt(pattern::m_Value(base))),
                                     pattern::m_Value(offset))) ||
      base->getType() != cast.getType() || !offset->getType()->isIntegerTy(64))
    return;
  // The distance between two pointers may lead to another array.
  if (pattern::match(offset, pattern::m_Sub(pattern::m_PtrToInt(pattern::m_Value()), pattern::m_Value())))
    return;
  auto* sum = llvm::dyn_cast<Instruction>(cast.getOperand(0));
  auto* address = sum != nullptr ? llvm::dyn_cast<Instruction>(sum->getOperand(0)) : nullptr;
  replace_instruction(&cast, llvm::IRBuilder<>(&cast).CreatePtrAdd(base, offset));
  if (address == nullptr || !sum->use_empty()) return;
  sum->eraseFromParent();
  address->eraseFromParent();
}

// Records and constant arrays are bytes to Numba, which then reads their fields as if they were aligned.
llvm::Align alignment_for(llvm::Type* type, llvm::Align given, const llvm::DataLayout& layout) {
  const llvm::Type* element = type;
  while (element->isArrayTy()) element = element->getArrayElementType();
  if (element == type || !element->isIntegerTy(8)) return given;
  return std::max(given, llvm::commonAlignment(widest_access, layout.getTypeAllocSize(type)));
}

// Numba also allocates inside loops, and libNVVM gives each such place one slot.
void settle_slot(llvm::AllocaInst& slot) {
  slot.setAlignment(alignment_for(slot.getAllocatedType(), slot.getAlign(), slot.getDataLayout()));
  llvm::BasicBlock& entry = slot.getFunction()->getEntryBlock();
  if (slot.getParent() != &entry && llvm::isa<llvm::ConstantInt>(slot.getArraySize()))
    slot.moveBefore(entry.begin());
}

// Numba clears a local array with one store, which LLVM would split into one for each element.
void clear_at_once(llvm::StoreInst& store) {
  constexpr uint64_t longest_split = 64;
  const auto* value = llvm::dyn_cast<llvm::ConstantAggregateZero>(store.getValueOperand());
  auto* slot = llvm::dyn_cast<llvm::AllocaInst>(store.getPointerOperand());
  if (value == nullptr || slot == nullptr || !value->getType()->isArrayTy() || !store.isSimple()) return;
  const uint64_t size = store.getDataLayout().getTypeAllocSize(value->getType());
  if (size <= longest_split) return;
  slot->setAlignment(std::max(slot->getAlign(), llvm::commonAlignment(widest_access, size)));
  llvm::IRBuilder<> builder(&store);
  builder.CreateMemSet(slot, builder.getInt8(0), size, slot->getAlign());
  store.eraseFromParent();
}

// Numba assigns a record as one array of bytes. On its way to a local array, LLVM would give each byte a
// register of its own.
void copy_large_records(llvm::Module& module) {
  constexpr uint64_t longest_split = 1024;
  for (llvm::StoreInst* store : instructions_of<llvm::StoreInst>(module)) {
    const llvm::Type* type = store->getValueOperand()->getType();
    if (type->isArrayTy() && type->getArrayNumElements() > longest_split) copy_instead_of_storing(*store);
  }
}

bool lacks_extension(const llvm::Type* type, llvm::AttributeSet attributes) {
  return type->isIntegerTy() && type->getIntegerBitWidth() < 32 &&
         !attributes.hasAttribute(llvm::Attribute::SExt);
}

void settle_inline_ptx(llvm::CallInst& call, const llvm::InlineAsm& ptx) {
  const llvm::StringRef text = ptx.getAsmString();
  const bool is_one_instruction = !text.trim().drop_back().contains(';');
  if (!ptx.hasSideEffects() && is_one_instruction && !text.contains('%') &&
      (text.starts_with("cvt.") || text.starts_with("tanh.")))
    return call.setDoesNotAccessMemory(), call.addFnAttr(llvm::Attribute::WillReturn);
  call.setConvergent();
  // Numba's loads with cache hints do not say that they read memory, so they could sink below a store.
  if (text.contains('[') && !ptx.hasSideEffects()) {
    call.setCalledOperand(llvm::InlineAsm::get(ptx.getFunctionType(), text, ptx.getConstraintString(),
                                               /*hasSideEffects=*/true));
  }
}

void settle_call(llvm::CallInst& call) {
  call.setDoesNotThrow();
  if (const auto* ptx = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand()))
    return settle_inline_ptx(call, *ptx);
  const llvm::Function* callee = call.getCalledFunction();
  if (callee == nullptr) return call.setConvergent();
  call.setCallingConv(callee->getCallingConv());
  for (const llvm::Use& argument : call.args()) {
    const unsigned at = argument.getOperandNo();
    call.removeParamAttr(at, llvm::Attribute::NoAlias);
    if (callee->isDeclaration() && !callee->isIntrinsic() && !call.paramHasAttr(at, llvm::Attribute::SExt) &&
        lacks_extension(argument->getType(), {}))
      call.addParamAttr(at, llvm::Attribute::ZExt);
  }
}

// LLVM takes an update that names no scope to be for the whole system. Numba's are all relaxed and name none,
// and libNVVM makes them for the device.
void settle_scope(Instruction& update) {
  if (ordering_of(update) == llvm::AtomicOrdering::Monotonic &&
      llvm::getAtomicSyncScopeID(&update) == llvm::SyncScope::System)
    llvm::setAtomicSyncScopeID(&update, update.getContext().getOrInsertSyncScopeID("device"));
}

void settle(Instruction& instruction) {
  // A NaN or an infinity under `fast` would be poison. libNVVM approximates only when an option says so.
  if (llvm::isa<llvm::FPMathOperator>(instruction)) {
    instruction.setHasNoNaNs(false);
    instruction.setHasNoInfs(false);
    instruction.setHasApproxFunc(false);
  }
  switch (instruction.getOpcode()) {
    case Instruction::Add:
    case Instruction::Sub:
    case Instruction::Mul:  // hashes and random generators overflow on purpose
      return instruction.setHasNoSignedWrap(false);
    case Instruction::Shl:
    case Instruction::LShr:
    case Instruction::AShr: return clamp_shift(instruction);
    case Instruction::SDiv:
    case Instruction::UDiv:
    case Instruction::SRem:
    case Instruction::URem: return settle_division(instruction);
    case Instruction::FRem: return expand_remainder(instruction);
    case Instruction::FPToSI:
    case Instruction::FPToUI: return settle_conversion(llvm::cast<llvm::CastInst>(instruction));
    case Instruction::Alloca: return settle_slot(llvm::cast<llvm::AllocaInst>(instruction));
    case Instruction::Store: return clear_at_once(llvm::cast<llvm::StoreInst>(instruction));
    case Instruction::Call: return settle_call(llvm::cast<llvm::CallInst>(instruction));
    case Instruction::AtomicRMW:
    case Instruction::AtomicCmpXchg: return settle_scope(instruction);
    default: return;
  }
}

void settle(llvm::Function& function) {
  if (function.isIntrinsic() || function.getName().starts_with("__nv_")) return;
  function.setDoesNotThrow();
  function.setConvergent();  // it may reach a barrier; LLVM drops this when it cannot
  for (const char* name : {"target-cpu", "target-features"}) function.removeFnAttr(name);
  // Code from other compilers finds a narrow integer in a whole register, whose top libNVVM clears.
  if (!function.isDeclaration() && !function.hasLocalLinkage() &&
      lacks_extension(function.getReturnType(), function.getAttributes().getRetAttrs()))
    function.addRetAttr(llvm::Attribute::ZExt);
  for (llvm::Argument& argument : function.args()) {
    if (!argument.hasAttribute(llvm::Attribute::NoAlias)) continue;
    argument.removeAttr(llvm::Attribute::NoAlias);
    argument.addAttr(llvm::Attribute::get(function.getContext(), ir::restrict_attribute));
  }
}

// Numba aligns a constant array to the size of its element, rounded up to a power of two. For large records
// the padding would use up constant memory, and no access is wider than this.
void drop_needless_alignment(llvm::GlobalVariable& global) {
  if (global.getName().starts_with("_cudapy_cmem"))
    global.setAlignment(std::min(global.getAlign().valueOrOne(), widest_access));
}

// Numba subtracts in a loop of compare-and-swap. In f64, one atomic add of the negative gives the same value.
void subtract_in_one_step(llvm::Module& module) {
  for (llvm::CallInst* call : calls_to(module.getFunction("___numba_atomic_double_sub"))) {
    llvm::IRBuilder<> builder(call);
    llvm::Type* type = builder.getDoubleTy();
    if (call->getFunctionType() != llvm::FunctionType::get(type, {builder.getPtrTy(), type}, false)) continue;
    replace_instruction(call, builder.CreateAtomicRMW(llvm::AtomicRMWInst::FAdd, call->getArgOperand(0),
                                                      builder.CreateFNeg(call->getArgOperand(1)), {},
                                                      llvm::AtomicOrdering::Monotonic));
  }
}

}  // namespace

void merge_dynamic_shared(llvm::Module& module) {
  llvm::GlobalVariable* window = nullptr;
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(module.globals())) {
    if (global.getAddressSpace() != ir::Shared || !global.isDeclaration() ||
        !global.getValueType()->isSized() ||
        module.getDataLayout().getTypeAllocSize(global.getValueType()) != 0)
      continue;
    if (window == nullptr) window = &global;
    window->setAlignment(
        std::max({widest_access, window->getAlign().valueOrOne(), global.getAlign().valueOrOne()}));
    if (window == &global) continue;
    global.replaceAllUsesWith(window);
    global.eraseFromParent();
  }
}

void keep_libnvvm_meaning(llvm::Module& module) {
  merge_dynamic_shared(module);
  subtract_in_one_step(module);
  copy_large_records(module);
  for (llvm::GlobalVariable& global : module.globals()) {
    if (global.isDeclaration() || !global.getValueType()->isArrayTy()) continue;
    const llvm::DataLayout& layout = module.getDataLayout();
    const llvm::Align given = layout.getValueOrABITypeAlignment(global.getAlign(), global.getValueType());
    global.setAlignment(alignment_for(global.getValueType(), given, layout));
    drop_needless_alignment(global);
  }
  for (llvm::Function& function : module) settle(function);
  for (Instruction* instruction : instructions_of(module)) settle(*instruction);
  for (llvm::IntToPtrInst* cast : instructions_of<llvm::IntToPtrInst>(module)) restore_pointer(*cast);
}

}  // namespace kirc::importing

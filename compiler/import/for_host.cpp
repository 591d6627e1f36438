// What the CPU device needs of an imported module, beyond what a GPU does.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include <numeric>
#include <set>

#include "compiler/import/import.h"
#include "compiler/import/steps.h"
#include "compiler/support/failure.h"
#include "compiler/support/ir_annotations.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_conversions.h"
#include "compiler/support/text.h"
#include "kirc/files.h"

namespace kirc {
namespace {

namespace id = llvm::Intrinsic;
using llvm::StringRef;
using llvm::Value;

// `void (ptr text, i64 index, i64 extent)`, which kirc.numba.on_cpu calls where an index is outside its axis.
constexpr std::string_view bad_index = "__kirc_bad_index";

// Numba's conversions to and from f16, which it holds in an i16: "rni.s32.f16" and the like.
Value* convert_half(llvm::IRBuilder<>& builder, StringRef form, Value* value, llvm::Type* type) {
  if (form.consume_front("rn.f16.") && type->isIntegerTy(16)) {
    if (value->getType()->isIntegerTy()) {
      value = form.starts_with('s') ? builder.CreateSIToFP(value, builder.getFloatTy())
                                    : builder.CreateUIToFP(value, builder.getFloatTy());
    }
    return builder.CreateBitCast(builder.CreateFPTrunc(value, builder.getHalfTy()), type);
  }
  if (!form.consume_back(".f16") || !value->getType()->isIntegerTy(16)) return nullptr;
  value = builder.CreateFPExt(builder.CreateBitCast(value, builder.getHalfTy()), builder.getFloatTy());
  if (form == "f32" || form == "f64")
    return type->isFloatingPointTy() ? builder.CreateFPExt(value, type) : nullptr;
  if (!form.consume_front("rni.") || !type->isIntegerTy()) return nullptr;
  return truncate_to_integer(builder, builder.CreateUnaryIntrinsic(id::roundeven, value), type,
                             form.starts_with('s'));
}

// The inline PTX that Numba itself writes. Null for any other.
Value* translate(llvm::CallInst& call, StringRef text) {
  llvm::IRBuilder<> builder(&call);
  llvm::Type* type = call.getType();
  const llvm::SmallVector<Value*> operands(call.args());
  if (operands.empty() && type->isIntegerTy(32)) {
    if (text == "activemask.b32 $0;") return builder.CreateIntrinsic(type, id::nvvm_activemask, {});
    if (text == "mov.u32 $0, %lanemask_lt;")
      return builder.CreateIntrinsic(type, id::nvvm_read_ptx_sreg_lanemask_lt, {});
    if (text == "mov.u32 $0, %dynamic_smem_size;")
      return builder.CreateIntrinsic(type, id::nvvm_read_ptx_sreg_dynamic_smem_size, {});
  }
  if (text == "nanosleep.u32 $0;" && type->isVoidTy()) return &call;
  if (operands.empty()) return nullptr;
  if (text == "tanh.approx.f32 $0, $1;" && type->isFloatTy() && operands[0]->getType() == type)
    return builder.CreateUnaryIntrinsic(id::tanh, operands[0]);
  auto [opcode, rest] = text.split(' ');
  if (opcode.consume_front("cvt.") && rest == "$0, $1;")
    return convert_half(builder, opcode, operands[0], type);
  unsigned bits = 0;
  if (!operands[0]->getType()->isPointerTy() || opcode.rsplit(".b").second.getAsInteger(10, bits))
    return nullptr;
  if (opcode.starts_with("ld.global.") && rest == "$0, [$1];" && type->getPrimitiveSizeInBits() == bits)
    return builder.CreateLoad(type, operands[0]);
  if (opcode.starts_with("st.global.") && rest == "[$0], $1;" && operands.size() == 2 && type->isVoidTy()) {
    if (operands[1]->getType()->getPrimitiveSizeInBits() == bits)
      return builder.CreateStore(operands[1], operands[0]);
    if (operands[1]->getType()->isIntegerTy(32) && bits == 8)
      return builder.CreateStore(builder.CreateTrunc(operands[1], builder.getInt8Ty()), operands[0]);
  }
  return nullptr;
}

void call_fail(llvm::Instruction& at, FailureKind kind, Value* text, Value* value, Value* limit) {
  llvm::IRBuilder<> builder(&at);
  call_named(builder, ir::fail, builder.getVoidTy(),
             {builder.getInt32(static_cast<uint32_t>(kind)), text,
              builder.CreateSExt(value, builder.getInt64Ty()), limit});
}

void replace_runtime_call(llvm::CallInst& call, std::string_view name, bool checked) {
  llvm::IRBuilder<> builder(&call);
  const auto takes = [&](llvm::ArrayRef<llvm::Type*> types) {
    return call.getFunctionType()->params().take_front(types.size()) == types;
  };
  llvm::Type* word = builder.getInt64Ty();
  if (name == importing::synchronise_group) {
    call_named(builder, ir::grid_sync, builder.getVoidTy(), {})->setConvergent();
  } else if (name == "__assertfail" && takes({builder.getPtrTy()})) {
    call_fail(call, FailureKind::Assertion,
              define_string(*call.getModule(), string_at(call.getArgOperand(0))), builder.getInt64(0),
              builder.getInt64(0));
  } else if (name == "llvm.trap" || name == "llvm.debugtrap") {
    call_fail(call, FailureKind::Assertion, define_string(*call.getModule(), "the kernel trapped"),
              builder.getInt64(0), builder.getInt64(0));
  } else if (name == bad_index && checked && takes({builder.getPtrTy(), word, word})) {
    call_fail(call, FailureKind::Index, define_string(*call.getModule(), string_at(call.getArgOperand(0))),
              call.getArgOperand(1), call.getArgOperand(2));
  } else if (name != importing::get_group) {
    return;
  }
  replace_instruction(&call,
                      call.getType()->isVoidTy() ? nullptr : llvm::Constant::getNullValue(call.getType()));
}

void adapt(llvm::Instruction& instruction, bool checked) {
  llvm::IRBuilder<> builder(&instruction);
  llvm::Type* type = instruction.getType();
  if (llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction) && type->isIntegerTy()) {
    replace_instruction(&instruction, truncate_to_integer(builder, instruction.getOperand(0), type,
                                                          llvm::isa<llvm::FPToSIInst>(instruction)));
  } else if (auto* claim = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
    // How a kernel that Numba compiled with debug=True reports an exception.
    Value* code = claim->getNewValOperand();
    if (claim->getPointerOperand()->getName().ends_with("__errcode__") && code->getType()->isIntegerTy(32))
      call_fail(instruction, FailureKind::Exception, define_string(*claim->getModule(), ""), code,
                builder.getInt64(0));
  } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
    if (const auto* ptx = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand())) {
      if (Value* plain = translate(*call, ptx->getAsmString())) replace_instruction(call, plain);
    } else if (const llvm::Function* callee = call->getCalledFunction();
               callee != nullptr && (callee->isDeclaration() || callee->getName() == StringRef(bad_index))) {
      replace_runtime_call(*call, callee->getName(), checked);
    }
  } else if (llvm::isa<llvm::OverflowingBinaryOperator>(instruction)) {
    instruction.setHasNoSignedWrap(false);  // integers wrap, so the checker has no overflow to report
  }
}

// The slots that `value` is stored in, then those that their contents are stored in, and so on.
llvm::SmallVector<llvm::AllocaInst*> slots_reached(Value* value) {
  llvm::SmallVector<llvm::AllocaInst*> slots;
  llvm::SmallVector<Value*> work{value};
  for (size_t next = 0; next < work.size(); ++next) {
    for (llvm::User* user : work[next]->users()) {
      if (llvm::isa<llvm::CastInst, llvm::ConstantExpr>(user)) work.push_back(user);
      auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
      if (store == nullptr || store->getValueOperand() != work[next]) continue;
      auto* slot = llvm::dyn_cast<llvm::AllocaInst>(llvm::getUnderlyingObject(store->getPointerOperand()));
      if (slot == nullptr || llvm::is_contained(slots, slot)) continue;
      slots.push_back(slot);
      llvm::copy_if(slot->users(), std::back_inserter(work),
                    [](const Value* reader) { return llvm::isa<llvm::LoadInst>(reader); });
    }
  }
  return slots;
}

// Numba writes the shape into field 5 of the array's structure. Empty unless it is constant.
std::vector<int64_t> shape_in(llvm::AllocaInst& structure) {
  std::vector<int64_t> shape;
  for (llvm::User* user : structure.users()) {
    auto* field = llvm::dyn_cast<llvm::GetElementPtrInst>(user);
    const auto* number =
        field != nullptr ? llvm::dyn_cast<llvm::ConstantInt>(field->indices().end()[-1]) : nullptr;
    auto* store = number != nullptr && number->equalsInt(5) && field->hasOneUse()
                      ? llvm::dyn_cast<llvm::StoreInst>(field->user_back())
                      : nullptr;
    if (store == nullptr || !store->getValueOperand()->getType()->isArrayTy()) continue;
    for (unsigned axis = 0; axis < store->getValueOperand()->getType()->getArrayNumElements(); ++axis) {
      const auto* extent =
          llvm::dyn_cast_or_null<llvm::ConstantInt>(llvm::FindInsertedValue(store->getValueOperand(), axis));
      if (extent == nullptr) return {};
      shape.push_back(extent->getSExtValue());
    }
    break;
  }
  return shape;
}

// Numba numbers its arrays, but names the slot of each Python variable after it.
llvm::MDNode* describe_array(Value& array, llvm::Type* type, const llvm::DataLayout& layout) {
  StringRef name = array.getName();
  std::vector<int64_t> numbers{
      std::max<int64_t>(1, layout.getTypeAllocSize(type->isArrayTy() ? type->getArrayElementType() : type))};
  if (name.consume_front("_cudapy_")) {
    name = name.starts_with("smem") ? "shared" : name.starts_with("lmem") ? "local" : "constant";
    const llvm::SmallVector<llvm::AllocaInst*> slots = slots_reached(&array);
    const auto* variable = llvm::find_if(slots, [](const llvm::AllocaInst* slot) {
      return slot->hasName() && (llvm::isAlpha(slot->getName()[0]) || slot->getName()[0] == '_');
    });
    if (variable != slots.end()) name = (*variable)->getName().split('.').first;
    if (!slots.empty()) llvm::append_range(numbers, shape_in(*slots[0]));
    // A constant array is held as bytes.
    const int64_t count = std::accumulate(numbers.begin() + 1, numbers.end(), int64_t{1}, std::multiplies());
    if (const int64_t size = layout.getTypeAllocSize(type); numbers.size() > 1 && count > 0 && size >= count)
      numbers[0] = size / count;
    else
      numbers.resize(1);
  }
  return array_description(array.getContext(), name, numbers[0], std::span(numbers).subspan(1));
}

bool is_part_of_numba(const llvm::Function& function) {
  return function.getName().starts_with("_ZN5numba") || function.getName().ends_with("__exc_helper__");
}

// Inlined code without lines of its own takes that of the call, which is the user's.
void take_callers_lines(llvm::Function& function) {
  llvm::stripDebugInfo(function);
  function.removeFnAttr(llvm::Attribute::OptimizeNone);
  function.removeFnAttr(llvm::Attribute::NoInline);
  function.addFnAttr(llvm::Attribute::AlwaysInline);
}

// So that findings can quote their lines.
void read_source_files(Unit& unit) {
  std::set<std::string> paths;
  for (const llvm::Function& function : *unit.module) {
    if (const llvm::DISubprogram* source = function.getSubprogram()) paths.insert(path_of(*source));
  }
  for (const std::string& path : paths) {
    if (!llvm::sys::fs::is_regular_file(path)) continue;
    if (const Result<std::string> text = read_file(path)) std::ignore = unit.sources.add({path, *text});
  }
}

}  // namespace

Status adapt_import_to_host(Unit& unit, bool checked) {
  llvm::Module& module = *unit.module;
  if (unit.options.backend != Backend::Nvptx) importing::define_half_shims(module, unit.target);
  llvm::removeFromUsedLists(module, [](llvm::Constant*) { return true; });
  for (llvm::Instruction* instruction : instructions_of(module)) adapt(*instruction, checked);
  for (llvm::GlobalVariable& global : llvm::make_early_inc_range(module.globals())) {
    global.removeDeadConstantUsers();
    if (global.use_empty()) {
      global.eraseFromParent();
    } else if (global.isDeclaration() && global.getAddressSpace() != ir::Shared) {
      return Error(ErrorKind::Input, cat("no module defines the variable ", quote(global.getName()),
                                         ", and the CPU device cannot link PTX or a cubin"));
    } else {
      global.setMetadata(ir::array_metadata,
                         describe_array(global, global.getValueType(), module.getDataLayout()));
    }
  }
  for (llvm::AllocaInst* slot : instructions_of<llvm::AllocaInst>(module)) {
    if (!slot->isStaticAlloca())
      return importing::error_at(unit, *slot, "the CPU device has no arrays of varying size");
    if (slot->getName().starts_with("_cudapy_lmem"))
      slot->setMetadata(ir::array_metadata,
                        describe_array(*slot, slot->getAllocatedType(), module.getDataLayout()));
  }
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel) continue;
    function.setLinkage(llvm::Function::InternalLinkage);
    if (is_part_of_numba(function)) take_callers_lines(function);
  }
  read_source_files(unit);
  return {};
}

}  // namespace kirc

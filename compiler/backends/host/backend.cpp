#include "compiler/backends/host/backend.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "compiler/passes/long_functions.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::host {
namespace {

// Why the CPU cannot run this instruction, if it cannot.
std::string unsupported(llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call == nullptr) return "";
  if (call->isInlineAsm()) return "inline PTX cannot run on the CPU device";
  const llvm::Function* callee = call->getCalledFunction();
  if (callee == nullptr) return "the CPU device cannot call a function through a pointer";
  const llvm::StringRef name = callee->getName();
  if (!callee->isDeclaration() || callee->isIntrinsic() || name.starts_with("__nv_") ||
      name.starts_with("kirc.") || name == "vprintf" || name == "__nvvm_reflect")
    return "";
  return cat("no source defines the extern function ", quote(name),
             ", and the CPU device cannot run PTX or a cubin");
}

// NVVM IR may have no line information.
Site site_of(const llvm::Function& function) {
  const llvm::DISubprogram* source = function.getSubprogram();
  return source != nullptr ? Site{.file = path_of(*source), .line = static_cast<int>(source->getLine())}
                           : Site{};
}

// Generous: it is address space, and only the part that is used takes memory.
uint64_t frame_bound(llvm::Function& function) {
  constexpr uint64_t spill_bytes = 64;
  uint64_t bytes = spill_bytes * (function.getInstructionCount() + function.arg_size());
  for (const llvm::AllocaInst* local : instructions_of<llvm::AllocaInst>(function)) {
    bytes += local->getAllocationSize(function.getDataLayout()).value_or(llvm::TypeSize::getZero()) +
             local->getAlign().value();
  }
  return bytes;
}

// After this nothing may assume more than the checks have shown.
void forget_promises(llvm::Function& function) {
  function.setAttributes({});
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.setCallingConv(llvm::CallingConv::C);
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    instruction.dropPoisonGeneratingAnnotations();
    instruction.dropUBImplyingAttrsAndMetadata();
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
      call->setAttributes({});
      call->setCallingConv(llvm::CallingConv::C);
      call->setTailCall(false);
    }
  }
}

}  // namespace

Backend::Backend(Unit& unit, bool checked) : unit_(unit), module_(*unit.module), checked_(checked) {
  program_->kernels.resize(unit.kernels.size());
}

SiteId Backend::add_site(const llvm::Instruction& at, Operation operation) {
  // The optimiser gives line 0 to what it merges or moves; a neighbour's line is the best that is left.
  const llvm::Instruction* near = &at;
  while (near != nullptr && position_of(*near).line == 0) near = near->getNextNode();
  Site site = site_of(*at.getFunction());
  if (near != nullptr) {
    const llvm::DebugLoc& location = near->getDebugLoc();
    site = {.file = path_of(*location->getScope()),
            .line = static_cast<int>(location.getLine()),
            .column = static_cast<int>(location.getCol())};
  }
  site.operation = operation;
  program_->sites.push_back(std::move(site));
  return program_->sites.size() - 1;
}

llvm::CallInst* Backend::thread_state(llvm::Function& function) {
  llvm::CallInst*& state = states_[&function];
  if (state == nullptr) {
    Builder builder(&function.getEntryBlock(), function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    state = call_named(builder, cat(hook_prefix, "current_thread"), builder.getPtrTy(), {});
  }
  return state;
}

llvm::Value* Backend::load_state(Builder& builder, llvm::Type* type, size_t offset) {
  Value* state = thread_state(*builder.GetInsertBlock()->getParent());
  llvm::LoadInst* load = builder.CreateLoad(type, builder.CreatePtrAdd(state, builder.getInt64(offset)));
  load->setNoSanitizeMetadata();
  return load;
}

llvm::CallInst* Backend::call_hook(Builder& builder, std::string_view name, llvm::Type* result,
                                   llvm::ArrayRef<Value*> arguments) {
  llvm::SmallVector<Value*> all{thread_state(*builder.GetInsertBlock()->getParent())};
  for (Value* argument : arguments) {
    all.push_back(argument->getType()->isPointerTy()
                      ? builder.CreateAddrSpaceCast(argument, builder.getPtrTy())
                      : argument);
  }
  return call_named(builder, cat(hook_prefix, name), result, all);
}

llvm::Instruction* Backend::split_unlikely(Value* condition, llvm::Instruction* at, bool returns) {
  return llvm::SplitBlockAndInsertIfThen(condition, at, !returns,
                                         llvm::MDBuilder(at->getContext()).createUnlikelyBranchWeights());
}

void Backend::read_source_operations() {
  if (checked_) llvm::for_each(module_, cut_long_blocks);
  for (llvm::Instruction* instruction : instructions_of(module_)) {
    if (checked_ && llvm::isa<llvm::ReturnInst>(instruction) &&
        instruction->getFunction()->getCallingConv() == llvm::CallingConv::PTX_Kernel) {
      Builder builder(instruction);
      call_named(builder, return_marker, builder.getVoidTy(),
                 {builder.getInt32(add_site(*instruction, Operation::Return))});
    }
    const std::string why = unsupported(*instruction);
    if (why.empty()) {
      if (auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(instruction);
          checked_ && operation != nullptr)
        check_overflow(*operation);
      continue;
    }
    // The module's other kernels can still run.
    std::vector<llvm::Function*> callers{instruction->getFunction()};
    for (size_t next = 0; next < callers.size(); ++next) {
      for (llvm::CallInst* call : calls_to(callers[next])) {
        if (!llvm::is_contained(callers, call->getFunction())) callers.push_back(call->getFunction());
      }
    }
    for (const auto& [info, kernel] : llvm::zip_equal(unit_.kernels, program_->kernels)) {
      if (kernel.unsupported || !llvm::is_contained(callers, module_.getFunction(info.name))) continue;
      kernel.unsupported = unit_.sources.diagnostic(Severity::Error, position_of(*instruction), why);
    }
    replace_instruction(instruction, instruction->getType()->isVoidTy()
                                         ? nullptr
                                         : llvm::Constant::getNullValue(instruction->getType()));
  }
}

// `void kirc.entry.N(slots)` takes the kernel's parameters out of their slots.
void Backend::add_entry(llvm::Function& kernel, size_t index) {
  Builder builder(module_.getContext());
  auto* entry =
      llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), {builder.getPtrTy()}, false),
                             llvm::Function::ExternalLinkage, cat(entry_prefix, index), module_);
  entry->addFnAttr(llvm::Attribute::NoUnwind);
  entry->splice(entry->end(), &kernel);
  builder.SetInsertPoint(&entry->getEntryBlock(), entry->getEntryBlock().begin());
  for (llvm::Argument& argument : kernel.args()) {
    if (argument.use_empty()) continue;
    argument.replaceAllUsesWith(builder.CreateLoad(
        argument.getType(),
        builder.CreateConstGEP1_64(builder.getInt64Ty(), entry->getArg(0), argument.getArgNo())));
  }
  kernel.eraseFromParent();
}

Result<std::unique_ptr<Program>> Backend::compile() {
  llvm::for_each(module_, cut_long_blocks);
  for (const auto& [info, kernel] : llvm::zip_equal(unit_.kernels, program_->kernels)) {
    kernel.site = program_->sites.size();
    program_->sites.push_back(site_of(*module_.getFunction(info.name)));
  }
  list_arrays();
  for (llvm::Function& function : module_) {
    if (!function.isDeclaration()) forget_promises(function);
  }
  if (checked_) guard_shuffles();
  KIRC_CHECK(replace_gpu_operations());
  guard_memory();
  for (llvm::Function& function : module_) {
    if (function.isDeclaration()) continue;
    guard_control(function);
    program_->frame_bytes += frame_bound(function);
    // So that the machine code's own calls, of memcpy say, cannot land in a function of the user's.
    function.setLinkage(llvm::Function::PrivateLinkage);
  }
  llvm::StripDebugInfo(module_);

  for (const auto& [index, info] : llvm::enumerate(unit_.kernels))
    add_entry(*module_.getFunction(info.name), index);
  for (const auto& [id, array, root] : llvm::enumerate(program_->arrays, array_roots_)) {
    if (array.kind != ArrayKind::Constant) continue;
    auto* global = llvm::cast<llvm::GlobalVariable>(root);
    global->setName(cat(constant_prefix, id));
    global->setLinkage(llvm::GlobalValue::ExternalLinkage);
    global->setSection("");
  }
  KIRC_CHECK(unit_.verify());

  program_->object = KIRC_TRY(emit_object(module_, unit_.options.opt_level));
  program_->uses_libdevice = unit_.uses_libdevice;
  program_->kernel_infos = std::move(unit_.kernels);
  program_->diagnostics = std::move(unit_.diagnostics);
  program_->sources = std::move(unit_.sources);
  return std::move(program_);
}

}  // namespace kirc::host

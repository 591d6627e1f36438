// The only file that includes ORC, which is slow to compile.
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/ExecutionEngine/Orc/RTDyldObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include "compiler/backends/host/backend.h"
#include "compiler/backends/host/generate_object.h"
#include "compiler/emulation/native_math.h"
#include "compiler/passes/long_functions.h"
#include "compiler/support/llvm_guard.h"
#include "compiler/support/try.h"

namespace kirc::host {
namespace {

namespace orc = llvm::orc;

Error internal(llvm::Error error) {
  return {ErrorKind::Internal, "internal error: " + llvm::toString(std::move(error))};
}

template <class T>
Result<T> to_result(llvm::Expected<T> value) {
  if (!value) return internal(value.takeError());
  return std::move(*value);
}

// The code has no unwind tables, and nothing unwinds through it.
class Memory final : public llvm::SectionMemoryManager {
  void registerEHFrames(uint8_t* /*address*/, uint64_t /*load_address*/, size_t /*size*/) override {}
};

struct Session {
  explicit Session(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session(std::move(process)),
        linker(session, [](const llvm::MemoryBuffer&) { return std::make_unique<Memory>(); }) {
    session.setErrorReporter([this](llvm::Error error) { errors += llvm::toString(std::move(error)); });
  }
  Session(const Session&) = delete;
  ~Session() { llvm::consumeError(session.endSession()); }

  std::string errors;
  orc::ExecutionSession session;
  orc::RTDyldObjectLinkingLayer linker;
};

Result<std::unique_ptr<llvm::TargetMachine>> create_host_machine(int opt_level) {
  const std::scoped_lock lock(llvm_registry_mutex());
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  orc::JITTargetMachineBuilder machine = KIRC_TRY(to_result(orc::JITTargetMachineBuilder::detectHost()));
  machine.addFeatures({"-avx512bf16", "-avxneconvert"});  // their conversions to bf16 flush subnormals
  machine.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  machine.setCodeGenOptLevel(opt_level == 0 ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Less);
  machine.setRelocationModel(llvm::Reloc::Static);
  machine.setCodeModel(llvm::CodeModel::Large);
  return to_result(machine.createTargetMachine());
}

orc::SymbolMap known_symbols(orc::ExecutionSession& session, const Hooks& hooks) {
  orc::SymbolMap symbols;
  const auto add = [&](std::string_view name, uintptr_t address) {
    symbols[session.intern(name)] = {orc::ExecutorAddr(address), llvm::JITSymbolFlags::Exported};
  };
  for (const auto& [name, address] : native_math_symbols()) add(name, address);
  const auto hook = [&](std::string_view name, auto* function) {
    add(cat(hook_prefix, name), reinterpret_cast<uintptr_t>(function));
  };
  hook("current_thread", hooks.current_thread);
  hook("access", hooks.access);
  hook("after_atomic", hooks.after_atomic);
  hook("enter_local", hooks.enter_local);
  hook("leave_locals", hooks.leave_locals);
  hook("reset_local", hooks.reset_local);
  hook("barrier", hooks.barrier);
  hook("fence", hooks.fence);
  hook("warp", hooks.warp);
  hook("use_undefined", hooks.use_undefined);
  hook("store_undefined", hooks.store_undefined);
  hook("load_undefined", hooks.load_undefined);
  hook("print", hooks.print);
  hook("overflow", hooks.overflow);
  hook("fail", hooks.fail);
  hook("leave_kernel", hooks.leave_kernel);
  hook("abandon", hooks.abandon);
  return symbols;
}

}  // namespace

Result<std::string> emit_object(llvm::Module& module, int opt_level) {
  if (llvm::any_of(module,
                   [](const llvm::Function& function) { return is_too_long_for("greedy", function); }))
    opt_level = 0;
  // Setting one up takes about as long as compiling a small kernel, and threads cannot share it.
  thread_local std::array<std::unique_ptr<llvm::TargetMachine>, 2> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[opt_level == 0 ? 0 : 1];
  if (machine == nullptr) machine = KIRC_TRY(create_host_machine(opt_level));
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  return generate_object(module, *machine);
}

Status load(Program& program, const Hooks& hooks) {
  const auto owner =
      std::make_shared<Session>(KIRC_TRY(to_result(orc::SelfExecutorProcessControl::Create())));
  orc::JITDylib& library = owner->session.createBareJITDylib("kernels");
  if (llvm::Error error = library.define(orc::absoluteSymbols(known_symbols(owner->session, hooks))))
    return internal(std::move(error));
  auto object = llvm::MemoryBuffer::getMemBufferCopy(std::exchange(program.object, {}));
  if (llvm::Error error = owner->linker.add(library, std::move(object))) return internal(std::move(error));
  const auto address_of = [&](std::string_view prefix, size_t index) -> Result<uintptr_t> {
    auto symbol = owner->session.lookup({&library}, cat(prefix, index));
    if (!symbol) return internal(symbol.takeError()).note(owner->errors);
    return symbol->getAddress().getValue();
  };
  for (const auto& [index, kernel] : llvm::enumerate(program.kernels))
    kernel.entry = std::bit_cast<decltype(kernel.entry)>(KIRC_TRY(address_of(entry_prefix, index)));
  for (const auto& [id, array] : llvm::enumerate(program.arrays)) {
    if (array.kind == ArrayKind::Constant) array.place = KIRC_TRY(address_of(constant_prefix, id));
  }
  program.code = owner;
  return {};
}

const std::string& processor_identity() {
  static const std::string identity = [] {
    std::vector<std::string> parts{llvm::sys::getHostCPUName().str()};
    for (const auto& [feature, is_there] : llvm::sys::getHostCPUFeatures()) {
      if (is_there) parts.push_back(feature.str());
    }
    std::ranges::sort(parts);
    return join(parts, ",");
  }();
  return identity;
}

}  // namespace kirc::host

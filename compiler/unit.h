// One compile's LLVM module, with what every phase needs to know about it.
#pragma once

#include <memory>
#include <vector>

#include "compiler/support/source_map.h"
#include "compiler/support/target.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
}  // namespace llvm

namespace kirc {

struct Unit {
  Unit(CompileOptions options, Target target);
  Unit(const Unit&) = delete;
  ~Unit();

  CompileOptions options;
  Target target;
  bool is_imported = false;  // from NVVM IR
  SourceMap sources;
  std::vector<KernelInfo> kernels;
  std::vector<Diagnostic> diagnostics;   // warnings and remarks
  std::vector<std::string> llvm_errors;  // what LLVM reported without stopping
  bool uses_libdevice = false;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::TargetMachine> machine;  // NVPTX, whichever backend follows
  std::unique_ptr<llvm::Module> module;

  // An internal error when the module is not valid IR, or when LLVM has reported one.
  Status verify() const;
  // Drops the debug locations, unless the options ask for line information or they came with NVVM IR.
  void drop_locations() const;
};

}  // namespace kirc

// One compile's LLVM module, with what every phase needs to know about it.
#pragma once

#include <memory>
#include <vector>

#include "compiler/options/resolve.h"
#include "compiler/support/source_map.h"

namespace llvm {
class Instruction;
class LLVMContext;
class Module;
class TargetMachine;
}  // namespace llvm

namespace kirc {

struct PassDumps;

struct Unit {
  explicit Unit(ResolvedOptions resolved);
  Unit(const Unit&) = delete;
  ~Unit();

  const ResolvedOptions options;
  const Target& target = options.target;
  // These two are set as the sources are read, and then stay.
  Arithmetic arithmetic;
  bool is_imported = false;    // it came as NVVM IR, with Numba's habits, and no checker has passed it
  PassDumps* dumps = nullptr;  // null unless the IR is wanted after some passes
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

// An error in the input, at the instruction's source line if it has one.
Error error_at(const Unit& unit, const llvm::Instruction& instruction, const std::string& message);

}  // namespace kirc

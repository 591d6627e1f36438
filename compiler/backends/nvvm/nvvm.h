// PTX from NVIDIA's libNVVM.
#pragma once

#include "compiler/passes/passes.h"

namespace kirc {

// The module in libNVVM's dialect: LLVM 7 text with typed pointers. It rewrites the module on the way.
Result<std::string> to_nvvm_ir(Unit& unit);

Result<std::string> compile_with_libnvvm(const Unit& unit, const std::string& nvvm_ir,
                                         const Libdevice& libdevice);

// Rewrites what the dialect lacks as older instructions, NVVM's own intrinsics or inline PTX.
void legalise_for_nvvm(llvm::Module& module, const Target& target, bool flushes);

// Put before the name of an intrinsic that only libNVVM has.
constexpr std::string_view nvvm_intrinsic_prefix = "nvvm:";

// Prints what is on the allow-list, and refuses the rest. Imported code may also use NVVM's intrinsics.
Result<std::string> print_nvvm_ir(const llvm::Module& module, const SourceMap& sources,
                                  bool is_imported = false);

}  // namespace kirc

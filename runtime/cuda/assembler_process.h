// The driver's assembler cannot be stopped for seconds on end, and crashes a process that ends meanwhile. So
// a background thread leaves it to a small program, kirc/kirc-assembler beside libkirc.so.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <optional>
#include <span>
#include <string>

namespace kirc::cuda {

// What PtxCompiler::compile() gave there; empty if it was cancelled or crashed. Nothing if the program is not
// installed or cannot be started.
std::optional<std::string> assemble_in_process_of_its_own(const std::string& library, std::string_view ptx,
                                                          std::span<const char* const> flags,
                                                          llvm::function_ref<bool()> is_cancelled);

}  // namespace kirc::cuda

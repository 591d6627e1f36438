// Every pass that kirc runs on LLVM IR before a backend, by name.
#pragma once

#include <variant>

#include "compiler/passes/function_passes.h"
#include "compiler/unit.h"

namespace kirc {

// These two are written as for `opt -passes=`, and may name kirc's own function passes.
struct LlvmFunctionPass {
  std::string_view pipeline;
};
struct LlvmModulePass {
  std::string_view pipeline;
};

struct OwnFunctionPass {
  bool (*change)(llvm::Function& function, const PassContext& context);
  bool keeps_blocks = true;
};
struct OwnModulePass {
  Status (*change)(const Unit& unit, llvm::Module& module);
};

struct PassRow {
  std::string_view name;
  std::variant<LlvmFunctionPass, LlvmModulePass, OwnFunctionPass, OwnModulePass> action;
};

std::span<const PassRow> pass_rows();

// Null when there is none.
const PassRow* find_pass(std::string_view name);

}  // namespace kirc

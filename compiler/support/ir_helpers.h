// Small operations on LLVM IR that several phases need.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include <vector>

#include "compiler/support/source_map.h"

namespace kirc {

// The generic address of a new NUL-terminated string in global memory.
llvm::Constant* define_string(llvm::Module& module, std::string_view text);
// The text that define_string gave `address` for.
std::string_view string_at(const llvm::Value* address);

// Calls the function `name`, declaring it with the types of the arguments if need be.
llvm::CallInst* call_named(llvm::IRBuilderBase& builder, std::string_view name, llvm::Type* result,
                           llvm::ArrayRef<llvm::Value*> arguments);

enum class AsmEffects : uint8_t { None, Memory, Any };  // Any: it may also involve other threads
// Its constraints follow from the types. A struct result is several registers.
llvm::CallInst* call_inline_ptx(llvm::IRBuilderBase& builder, std::string_view text, llvm::Type* result,
                                llvm::ArrayRef<llvm::Value*> operands, AsmEffects effects);

// Void for no values, a struct for several.
llvm::Type* result_type(llvm::LLVMContext& context, llvm::ArrayRef<llvm::Type*> members);
llvm::Value* pack_values(llvm::IRBuilderBase& builder, llvm::ArrayRef<llvm::Value*> members);
llvm::SmallVector<llvm::Value*, 4> unpack_values(llvm::IRBuilderBase& builder, llvm::Value* packed);

// Gives the uses of `old` to `value`, if there is one, and erases it.
void replace_instruction(llvm::Instruction* old, llvm::Value* value);

// A list, so that the caller may change the module while going through it.
template <class Kind = llvm::Instruction>
std::vector<Kind*> instructions_of(llvm::Function& function) {
  std::vector<Kind*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* match = llvm::dyn_cast<Kind>(&instruction)) found.push_back(match);
  }
  return found;
}

template <class Kind = llvm::Instruction>
std::vector<Kind*> instructions_of(llvm::Module& module) {
  std::vector<Kind*> found;
  for (llvm::Function& function : module) llvm::append_range(found, instructions_of<Kind>(function));
  return found;
}

// `function` may be null.
std::vector<llvm::CallInst*> calls_to(llvm::Function* function);

// The functions that hold such an instruction, or can come to call one that does.
llvm::SmallPtrSet<llvm::Function*, 8> functions_reaching(
    llvm::Module& module, llvm::function_ref<bool(llvm::Instruction&)> matches);

// Where the instruction came from; no file when that is unknown.
Position position_of(const llvm::Instruction& instruction);

// The scope's file, with its folder.
std::string path_of(const llvm::DIScope& scope);

std::string to_text(const llvm::Module& module);
std::string to_text(const llvm::Value& value);

}  // namespace kirc

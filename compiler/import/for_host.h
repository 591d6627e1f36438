// The parts of adapt_import_to_host.
#pragma once

#include "compiler/support/ir_helpers.h"

namespace kirc::importing {

// What replaces the call, for the inline PTX that Numba itself writes. Null for any other.
llvm::Value* translate_inline_ptx(llvm::CallInst& call, llvm::StringRef text);

// The ir::array_metadata of a global or a slot that holds a `type`.
llvm::MDNode* describe_array(llvm::Value& array, llvm::Type* type, const llvm::DataLayout& layout);

}  // namespace kirc::importing

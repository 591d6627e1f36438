// Writing and reading those attributes and metadata of ir_conventions.h that have a form of their own.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "kirc/types.h"

namespace llvm {
class Function;
class LLVMContext;
class MDNode;
}  // namespace llvm

namespace kirc {

// Of an attribute such as ir::block_attribute. An axis that it leaves out is 1.
std::optional<Dim3> dimensions(const llvm::Function& kernel, std::string_view attribute);
void set_dimensions(llvm::Function& kernel, std::string_view attribute, const Dim3& extents);

// The node for ir::array_metadata.
llvm::MDNode* array_description(llvm::LLVMContext& context, std::string_view name, int64_t element_size,
                                std::span<const int64_t> extents);

}  // namespace kirc

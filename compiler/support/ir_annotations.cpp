#include "compiler/support/ir_annotations.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/Metadata.h>

#include "compiler/support/text.h"

namespace kirc {

std::optional<Dim3> dimensions(const llvm::Function& kernel, std::string_view attribute) {
  if (!kernel.hasFnAttribute(attribute)) return std::nullopt;
  llvm::SmallVector<int64_t, 3> extents;
  for (const llvm::StringRef text : llvm::split(kernel.getFnAttribute(attribute).getValueAsString(), ','))
    text.getAsInteger(10, extents.emplace_back(1));
  extents.resize(3, 1);
  return Dim3{extents[0], extents[1], extents[2]};
}

void set_dimensions(llvm::Function& kernel, std::string_view attribute, const Dim3& extents) {
  kernel.addFnAttr(attribute, cat(extents.x, ',', extents.y, ',', extents.z));
}

llvm::MDNode* array_description(llvm::LLVMContext& context, std::string_view name, int64_t element_size,
                                std::span<const int64_t> extents) {
  const auto number = [&](int64_t value) {
    return llvm::ConstantAsMetadata::get(llvm::ConstantInt::get(llvm::Type::getInt64Ty(context), value));
  };
  llvm::SmallVector<llvm::Metadata*> fields{llvm::MDString::get(context, name), number(element_size)};
  for (const int64_t extent : extents) fields.push_back(number(extent));
  return llvm::MDNode::get(context, fields);
}

}  // namespace kirc

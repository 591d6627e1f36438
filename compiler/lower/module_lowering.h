// What the functions of a module share: types, declarations, globals and debug information.
//
// A KIR value is lowered as its leaves, a flat list of LLVM scalars. A complex number, vector, tuple or
// record is its members in order. An array is its data pointer, its extents, then its strides in bytes.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/abi/slots.h"
#include "compiler/lower/lower.h"

namespace kirc::lowering {

using kir::TypeKind;
using kir::TypeRef;
using Leaves = llvm::SmallVector<llvm::Value*, 4>;
using LeafTypes = llvm::SmallVector<llvm::Type*, 4>;

inline bool uses_numba_abi(const kir::Function& function) {
  return function.kind != kir::FunctionKind::Device;
}

// As wide as the size allows, so that neighbouring accesses can become one, or as `@align` asks.
llvm::Align array_alignment(const kir::Variable& array);

class ModuleLowering {
 public:
  ModuleLowering(const kir::Program& program, const SourceMap& sources, const LowerOptions& options,
                 llvm::Module& module);

  void run();

  const kir::TypeTable& types() const { return program_.types; }
  const SourceMap& sources() const { return sources_; }
  const LowerOptions& options() const { return options_; }
  llvm::Module& module() const { return module_; }

  llvm::Type* scalar_type(TypeRef type) const;
  // How a scalar is held in memory, and how Numba's ABI passes it.
  llvm::Type* memory_type(TypeRef type) const;
  llvm::Type* abi_type(TypeRef type) const;
  LeafTypes leaf_types(TypeRef type) const;
  llvm::SmallVector<llvm::Constant*, 2> constant(const kir::Number& value, TypeRef type) const;

  // Declares it, and queues its body.
  llvm::Function* function(const kir::Function& function);
  // The generic address of a shared or constant array.
  llvm::Constant* array_address(const kir::Variable& array);
  llvm::Constant* string(std::string_view text);
  llvm::MDNode* describe_array(const kir::Variable& array) const;

  llvm::DISubprogram* new_subprogram(const kir::Function& function);
  llvm::DILocation* location(Span span, llvm::DISubprogram* function);

 private:
  struct AbiValue {
    llvm::Type* type;
    std::optional<abi::Slot> slot;  // none in a device function, which takes the leaves as they are
  };

  void append_leaf_types(TypeRef type, bool in_record, LeafTypes& out) const;
  void append_values(const kir::Function& function, TypeRef type, llvm::SmallVectorImpl<AbiValue>& out) const;
  llvm::Function* declare(const kir::Function& function);
  static void add_attributes(const kir::Function& source, llvm::Function& function);
  llvm::GlobalVariable* define_array(const kir::Variable& array);
  llvm::DIFile* debug_file(std::string_view name);

  const kir::Program& program_;
  const SourceMap& sources_;
  const LowerOptions& options_;
  llvm::Module& module_;
  llvm::LLVMContext& context_;
  llvm::DIBuilder debug_;
  llvm::DenseMap<const kir::Function*, llvm::Function*> functions_;
  llvm::DenseMap<const kir::Variable*, llvm::GlobalVariable*> arrays_;
  llvm::GlobalVariable* dynamic_shared_ = nullptr;
  llvm::StringMap<llvm::Constant*> strings_;
  std::deque<const kir::Function*> unlowered_;
};

}  // namespace kirc::lowering

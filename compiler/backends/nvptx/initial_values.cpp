// LLVM loses the padding after an i24 or a <3 x i32>, the top bits of an i65, and the lanes of an <8 x i1>.
// Within an aggregate it also drops a sum with an address, and writes all 8 bytes of a truncated one.
#include "compiler/backends/nvptx/initial_values.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/support/text.h"

namespace kirc {
namespace {

using llvm::Constant;

// Each function gives a constant with the same bytes and size, or null if there is none.
class Simplifier {
 public:
  explicit Simplifier(const llvm::Module& module)
      : layout_(module.getDataLayout()), byte_(llvm::Type::getInt8Ty(module.getContext())) {}

  Constant* simplify(Constant* value) const {
    llvm::Type* type = value->getType();
    if (llvm::isa<llvm::ConstantExpr>(value)) return type->isPointerTy() ? value : address_as_integer(value);
    if (type->isAggregateType()) return llvm::isa<llvm::ConstantAggregate>(value) ? members(value) : value;
    return fills_its_bytes(type) && fills_its_bytes(type->getScalarType()) ? value : bytes(value);
  }

 private:
  bool fills_its_bytes(llvm::Type* type) const {
    return layout_.getTypeSizeInBits(type) == layout_.getTypeAllocSizeInBits(type);
  }

  Constant* zeros(uint64_t count) const { return Constant::getNullValue(llvm::ArrayType::get(byte_, count)); }

  Constant* bytes(Constant* value) const {
    const uint64_t size = layout_.getTypeAllocSize(value->getType());
    if (llvm::isa<llvm::UndefValue>(value) || value->isNullValue()) return zeros(size);
    if (value->getType()->isPtrOrPtrVectorTy()) return nullptr;
    llvm::Type* integer =
        llvm::IntegerType::get(value->getContext(), layout_.getTypeSizeInBits(value->getType()));
    const auto* bits = llvm::dyn_cast_or_null<llvm::ConstantInt>(
        llvm::ConstantFoldCastOperand(llvm::Instruction::BitCast, value, integer, layout_));
    if (bits == nullptr) return nullptr;
    const llvm::APInt padded = bits->getValue().zext(8 * size);
    llvm::SmallVector<uint8_t> list;
    for (uint64_t at = 0; at < size; ++at) list.push_back(padded.extractBitsAsZExtValue(8, 8 * at));
    return llvm::ConstantDataArray::get(value->getContext(), list);
  }

  Constant* address_as_integer(Constant* value) const {
    using namespace llvm::PatternMatch;
    if (!value->getType()->isIntegerTy(64)) return nullptr;
    if (match(value, m_PtrToInt(m_Value()))) return value;
    if (llvm::cast<llvm::ConstantExpr>(value)->getOpcode() != llvm::Instruction::Add) return nullptr;
    Constant* address = nullptr;
    auto* offset = llvm::dyn_cast<llvm::ConstantInt>(value->getOperand(1));
    if (offset == nullptr || !match(value->getOperand(0), m_PtrToInt(m_Constant(address)))) return nullptr;
    return llvm::ConstantExpr::getPtrToInt(llvm::ConstantExpr::getGetElementPtr(byte_, address, offset),
                                           value->getType());
  }

  Constant* members(Constant* value) const {
    auto* record = llvm::dyn_cast<llvm::StructType>(value->getType());
    llvm::SmallVector<Constant*> parts;
    uint64_t end = 0;
    bool changed = false;
    for (const llvm::Use& member : value->operands()) {
      const uint64_t start =
          record != nullptr
              ? layout_.getStructLayout(record)->getElementOffset(member.getOperandNo()).getFixedValue()
              : end;
      if (start > end) parts.push_back(zeros(start - end));
      if (parts.emplace_back(simplify(llvm::cast<Constant>(member))) == nullptr) return nullptr;
      changed |= parts.back() != member;
      end = start + layout_.getTypeAllocSize(member->getType());
    }
    if (!changed) return value;
    if (const uint64_t size = layout_.getTypeAllocSize(value->getType()); size > end)
      parts.push_back(zeros(size - end));
    return llvm::ConstantStruct::getAnon(parts, /*Packed=*/true);
  }

  const llvm::DataLayout& layout_;
  llvm::Type* byte_;
};

}  // namespace

Status simplify_initial_values(llvm::Module& module) {
  const Simplifier simplifier(module);
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (!variable.hasInitializer() || variable.getName().starts_with("llvm.")) continue;
    Constant* given = variable.getInitializer();
    if (llvm::isa<llvm::ConstantExpr, llvm::UndefValue>(given)) continue;
    Constant* simple = simplifier.simplify(given);
    if (simple == nullptr) {
      return Error(ErrorKind::Input,
                   cat("kirc cannot write the initial value of ", quote(variable.getName()), " in PTX"))
          .note("an address in it must have 64 bits, and only a constant may be added to it");
    }
    if (simple == given) continue;
    variable.setAlignment(module.getDataLayout().getPreferredAlign(&variable));
    variable.replaceInitializer(simple);
  }
  return {};
}

}  // namespace kirc

// Every pointer is an i8*, cast at each use; every value and block has a name; a 16-bit float is an i16.
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>

#include "compiler/backends/nvvm/nvvm.h"
#include "compiler/backends/nvvm/nvvm_metadata.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"
#include "compiler/toolkit/libnvvm.h"

namespace kirc {
namespace {

using llvm::Instruction;
using llvm::Value;

// The intrinsics that mean the same in LLVM 22 and in libNVVM.
constexpr auto shared_intrinsics = std::to_array<std::string_view>(
    {"llvm.assume", "llvm.bitreverse.", "llvm.ctlz.", "llvm.ctpop.", "llvm.fma.", "llvm.nvvm.bar.warp.sync",
     "llvm.nvvm.isspacep.", "llvm.nvvm.match.any.sync.", "llvm.nvvm.membar.", "llvm.nvvm.read.ptx.sreg."});

// Imported code has these from NVVM IR, under the same names.
bool came_from_nvvm(llvm::StringRef intrinsic) {
  return intrinsic.starts_with("llvm.nvvm.") || intrinsic.contains(".with.overflow.") ||
         intrinsic.starts_with("llvm.cttz.") || intrinsic.starts_with("llvm.bswap.") ||
         intrinsic.starts_with("llvm.fmuladd.") || intrinsic == "llvm.trap";
}

bool is_packed(const llvm::Type* type) {
  return type->isStructTy() && llvm::cast<llvm::StructType>(type)->isPacked();
}

// spell_out_atomics() marks an update as for the device where that is enough. libNVVM has no wider scope.
bool is_for_system(const Instruction& update) {
  return llvm::getAtomicSyncScopeID(&update) == llvm::SyncScope::System;
}

bool computes_on_halves(const Instruction& instruction) {
  const bool on_halves = instruction.getType()->getScalarType()->is16bitFPTy() ||
                         (instruction.getNumOperands() > 0 &&
                          instruction.getOperand(0)->getType()->getScalarType()->is16bitFPTy());
  const bool computes = instruction.isBinaryOp() || llvm::isa<llvm::CmpInst>(instruction) ||
                        (instruction.isCast() && instruction.getOpcode() != Instruction::BitCast);
  return on_halves && computes;
}

std::string_view linkage_of(const llvm::GlobalValue& symbol) {
  if (symbol.hasLocalLinkage()) return "internal ";
  if (symbol.hasCommonLinkage()) return "common ";
  return symbol.isWeakForLinker() ? "weak_odr " : "";
}

class Printer {
 public:
  Printer(const llvm::DataLayout& layout, const SourceMap& sources, bool is_imported)
      : layout_(layout), sources_(sources), is_imported_(is_imported) {}

  Result<std::string> run(const llvm::Module& module) && {
    out_ = nvvm_ir_header;
    for (const llvm::GlobalVariable& global : module.globals()) print(global);
    for (const llvm::Function& function : module) {
      if (!function.isDeclaration() || !function.use_empty()) print(function);
    }
    // libNVVM drops what no kernel uses, unless it is listed here.
    if (!kept_.empty())
      out_ += cat("@llvm.used = appending global [", kept_.size(), " x i8*] [", join(kept_, ", "),
                  "], section \"llvm.metadata\"\n");
    if (refusal_) return Error(ErrorKind::Input, std::vector{*refusal_});
    return out_ + metadata_.text();
  }

 private:
  std::string refuse(const std::string& what) {
    if (!refusal_) {
      refusal_ =
          sources_.diagnostic(Severity::Error, current_ != nullptr ? position_of(*current_) : Position{},
                              cat("the nvvm backend cannot express ", quote(what), "; use --backend nvptx"));
    }
    return "";
  }

  static std::string pointer_to(const std::string& pointee, unsigned space) {
    return space == 0 ? pointee + '*' : cat(pointee, " addrspace(", space, ")*");
  }

  std::string type(const llvm::Type* type) {
    if (type->is16bitFPTy()) return "i16";
    switch (type->getTypeID()) {
      case llvm::Type::VoidTyID: return "void";
      case llvm::Type::FloatTyID: return "float";
      case llvm::Type::DoubleTyID: return "double";
      case llvm::Type::IntegerTyID: return cat('i', type->getIntegerBitWidth());
      case llvm::Type::PointerTyID: return pointer_to("i8", type->getPointerAddressSpace());
      case llvm::Type::ArrayTyID:
        return cat('[', type->getArrayNumElements(), " x ", this->type(type->getArrayElementType()), ']');
      case llvm::Type::FixedVectorTyID:
        return cat('<', llvm::cast<llvm::FixedVectorType>(type)->getNumElements(), " x ",
                   this->type(type->getScalarType()), '>');
      case llvm::Type::StructTyID:
        return cat(is_packed(type) ? "<{ " : "{ ",
                   join(type->subtypes(), ", ", [&](llvm::Type* member) { return this->type(member); }),
                   is_packed(type) ? " }>" : " }");
      default: break;
    }
    return refuse(to_text(*llvm::UndefValue::get(const_cast<llvm::Type*>(type))));
  }

  // Some of libdevice's and NVVM's functions take a pointer to something other than i8.
  std::string parameter_type(const llvm::Function& function, unsigned index) {
    const llvm::StringRef name = function.getName();
    const llvm::Type* declared = function.getArg(index)->getType();
    if (!declared->isPointerTy() || name.starts_with("__nv_nan")) return type(declared);
    if (name.contains("atomic.load")) return pointer_to(type(function.getReturnType()), 0);
    if (!name.starts_with("__nv_")) return type(declared);
    if (name.contains("frexp") || name.contains("remquo")) return "i32*";
    return type(name.contains("norm") ? function.getReturnType() : function.getArg(0)->getType()) + '*';
  }

  static std::string global_name(const llvm::GlobalValue& global) {
    llvm::StringRef name = global.getName();
    name.consume_front(nvvm_intrinsic_prefix);
    std::string spelled = name.str();
    if (!name.starts_with("llvm.")) std::ranges::replace(spelled, '.', '$');  // its verifier refuses a dot
    return '@' + nvvm_string(spelled);
  }

  std::string typed_global(const llvm::GlobalValue& global) {
    const auto* function = llvm::dyn_cast<llvm::Function>(&global);
    const std::string pointee =
        function == nullptr
            ? type(global.getValueType())
            : cat(type(function->getReturnType()), " (",
                  join(function->args(), ", ",
                       [&](const llvm::Argument& argument) { return type(argument.getType()); }),
                  ')');
    return cat(pointer_to(pointee, global.getAddressSpace()), ' ', global_name(global));
  }

  std::string constant(const llvm::Constant* value) {
    const llvm::Type* of = value->getType();
    if (llvm::isa<llvm::UndefValue>(value)) return "undef";
    if (of->isAggregateType() || of->isVectorTy()) {
      if (value->isNullValue()) return "zeroinitializer";
      if (llvm::isa<llvm::ConstantExpr>(value)) return expression(*llvm::cast<llvm::ConstantExpr>(value));
      std::vector<std::string> members;
      while (const llvm::Constant* member = value->getAggregateElement(members.size()))
        members.push_back(typed(member));
      const std::string_view brackets = of->isVectorTy() ? "<>" : of->isArrayTy() ? "[]" : "{}";
      const std::string list = cat(brackets[0], join(members, ", "), brackets[1]);
      return is_packed(of) ? cat('<', list, '>') : list;
    }
    if (const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(value))
      return llvm::toString(integer->getValue(), 10, !of->isIntegerTy(1));
    if (const auto* real = llvm::dyn_cast<llvm::ConstantFP>(value)) {
      const std::string bits = llvm::toString(real->getValue().bitcastToAPInt(), 10, /*Signed=*/true);
      return of->is16bitFPTy()
                 ? bits
                 : cat("bitcast (i", of->getScalarSizeInBits(), ' ', bits, " to ", type(of), ')');
    }
    if (llvm::isa<llvm::ConstantPointerNull>(value)) return "null";
    if (const auto* global = llvm::dyn_cast<llvm::GlobalValue>(value))
      return cat("bitcast (", typed_global(*global), " to ", type(of), ')');
    const auto* computed = llvm::dyn_cast<llvm::ConstantExpr>(value);
    return computed != nullptr ? expression(*computed) : refuse(to_text(*value));
  }

  std::string expression(const llvm::ConstantExpr& value) {
    const std::string first = typed(value.getOperand(0));
    if (value.isCast()) return cat(value.getOpcodeName(), " (", first, " to ", type(value.getType()), ')');
    const auto* address = llvm::dyn_cast<llvm::GEPOperator>(&value);
    if (address == nullptr)
      return cat(value.getOpcodeName(), " (", first, ", ", typed(value.getOperand(1)), ')');
    llvm::APInt offset(64, 0);
    if (!address->accumulateConstantOffset(layout_, offset)) return refuse(to_text(value));
    return cat("getelementptr (i8, ", first, ", i64 ", offset.getSExtValue(), ')');
  }

  std::string operand(const Value* value) {
    if (const auto* known = llvm::dyn_cast<llvm::Constant>(value)) return constant(known);
    return cat("%v", numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  std::string typed(const Value* value) {
    return cat(llvm::isa<llvm::BasicBlock>(value) ? "label" : type(value->getType()), ' ', operand(value));
  }

  template <class Values>
  std::string typed_list(const Values& values) {
    return join(values, ", ", [&](const Value* value) { return typed(value); });
  }

  // Emits `text` as an instruction of its own, and returns its name.
  std::string temporary(const std::string& text) {
    const std::string name = cat("%t", temporaries_++);
    out_ += cat("  ", name, " = ", text, '\n');
    return name;
  }

  std::string cast_to(const Value* pointer, const std::string& wanted) {
    return cat(wanted, ' ', temporary(cat("bitcast ", typed(pointer), " to ", wanted)));
  }

  std::string address(const Value* pointer, const llvm::Type* pointee) {
    return cast_to(pointer, pointer_to(type(pointee), pointer->getType()->getPointerAddressSpace()));
  }

  void print(const llvm::GlobalVariable& global) {
    if ((global.use_empty() && (global.hasLocalLinkage() || global.isDeclaration())) ||
        global.getName().starts_with("llvm."))
      return;
    out_ += cat(global_name(global), " = ", global.isDeclaration() ? "external " : linkage_of(global),
                "addrspace(", global.getAddressSpace(), global.isConstant() ? ") constant " : ") global ",
                type(global.getValueType()),
                global.isDeclaration() ? "" : ' ' + constant(global.getInitializer()), ", align ",
                layout_.getValueOrABITypeAlignment(global.getAlign(), global.getValueType()).value(), '\n');
    if (!global.isDeclaration() && !global.hasLocalLinkage()) {
      kept_.push_back(global.getAddressSpace() == 0 ? typed(&global)
                                                    : cat("i8* addrspacecast (", typed(&global), " to i8*)"));
    }
  }

  static std::string attributes(llvm::AttributeSet set) {
    using llvm::Attribute;
    std::string text;
    for (const auto kind :
         {Attribute::SExt, Attribute::ZExt, Attribute::NoAlias, Attribute::ReadOnly, Attribute::NoInline,
          Attribute::AlwaysInline, Attribute::NoReturn, Attribute::NoUnwind, Attribute::Convergent}) {
      if (set.hasAttribute(kind)) text += cat(' ', Attribute::getNameFromAttrKind(kind).str());
    }
    return text;
  }

  void print(const llvm::Function& function) {
    numbers_.clear();
    const llvm::AttributeList list =
        function.isIntrinsic() ? llvm::AttributeList() : function.getAttributes();
    const std::string parameters = join(function.args(), ", ", [&](const llvm::Argument& argument) {
      if (argument.hasByValAttr()) return refuse("byval");
      return cat(parameter_type(function, argument.getArgNo()),
                 attributes(list.getParamAttrs(argument.getArgNo())), ' ', operand(&argument));
    });
    out_ +=
        cat(function.isDeclaration() ? "declare"
                                     : llvm::StringRef(cat("define ", linkage_of(function))).rtrim().str(),
            attributes(list.getRetAttrs()), ' ', type(function.getReturnType()), ' ', global_name(function),
            '(', parameters, ')', attributes(list.getFnAttrs()));
    if (function.isDeclaration()) {
      out_ += '\n';
      return;
    }
    if (function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      metadata_.annotate_kernel(function, typed_global(function));
    if (!function.hasLocalLinkage()) kept_.push_back(typed(&function));
    if (const llvm::MDNode* scope = function.getMetadata(llvm::LLVMContext::MD_dbg))
      out_ += " !dbg " + metadata_.name_of(scope);
    out_ += " {\n";
    for (const llvm::BasicBlock& block : function) {
      out_ += cat(operand(&block).substr(1), ":\n");
      for (const Instruction& instruction : block) print(instruction);
    }
    out_ += "}\n";
    current_ = nullptr;
  }

  void print(const Instruction& instruction) {
    current_ = &instruction;
    const std::string text = body(instruction);
    out_ += cat("  ", instruction.getType()->isVoidTy() ? "" : operand(&instruction) + " = ", text);
    if (const llvm::MDNode* location = instruction.getDebugLoc().getAsMDNode())
      out_ += ", !dbg " + metadata_.name_of(location);
    if (const llvm::MDNode* hints = instruction.getMetadata(llvm::LLVMContext::MD_loop))
      out_ += ", !llvm.loop " + metadata_.name_of(hints);
    out_ += '\n';
  }

  std::string call(const llvm::CallInst& call) {
    const llvm::Function* callee = call.getCalledFunction();
    std::string target;
    if (const auto* inline_ptx = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand())) {
      target =
          cat("asm ", inline_ptx->hasSideEffects() ? "sideeffect " : "",
              nvvm_string(inline_ptx->getAsmString()), ", ", nvvm_string(inline_ptx->getConstraintString()));
    } else if (callee == nullptr) {
      return refuse(to_text(call));
    } else if (callee->isIntrinsic() && !(is_imported_ && came_from_nvvm(callee->getName())) &&
               llvm::none_of(shared_intrinsics,
                             [&](auto name) { return callee->getName().starts_with(name); })) {
      return refuse(callee->getName().str());
    } else {
      target = global_name(*callee);
    }
    const std::string arguments = join(call.args(), ", ", [&](const llvm::Use& argument) {
      const unsigned index = argument.getOperandNo();
      if (callee != nullptr && argument->getType()->isPointerTy())
        return cast_to(argument, parameter_type(*callee, index));
      return cat(type(argument->getType()), attributes(call.getAttributes().getParamAttrs(index)), ' ',
                 operand(argument));
    });
    return cat("call", attributes(call.getAttributes().getRetAttrs()), ' ', type(call.getType()), ' ', target,
               '(', arguments, ')', attributes(call.getAttributes().getFnAttrs()),
               call.isInlineAsm() && call.doesNotAccessMemory() ? " readnone" : "");
  }

  // A relaxed atomic load or store is a volatile one in PTX, and libNVVM takes only the latter.
  std::string memory(const Instruction& access) {
    const llvm::Type* moved = llvm::getLoadStoreType(&access);
    const std::string what = llvm::isa<llvm::LoadInst>(access) ? type(moved) : typed(access.getOperand(0));
    return cat(access.getOpcodeName(), access.isVolatile() || access.isAtomic() ? " volatile " : " ", what,
               ", ", address(llvm::getLoadStorePointerOperand(&access), moved), ", align ",
               llvm::getLoadStoreAlignment(&access).value());
  }

  std::string element_address(const llvm::GetElementPtrInst& gep) {
    const std::string base = address(gep.getPointerOperand(), gep.getSourceElementType());
    const std::string result =
        temporary(cat("getelementptr ", gep.isInBounds() ? "inbounds " : "", type(gep.getSourceElementType()),
                      ", ", base, ", ", typed_list(gep.indices())));
    return cat("bitcast ", pointer_to(type(gep.getResultElementType()), gep.getAddressSpace()), ' ', result,
               " to ", type(gep.getType()));
  }

  std::string body(const Instruction& instruction) {
    const std::string name = instruction.getOpcodeName();
    const auto first = [&] { return typed(instruction.getOperand(0)); };
    const auto both = [&] { return cat(first(), ", ", operand(instruction.getOperand(1))); };
    if (computes_on_halves(instruction)) return refuse(to_text(instruction));
    if (instruction.isCast()) return cat(name, ' ', first(), " to ", type(instruction.getType()));
    if (instruction.isBinaryOp()) {
      const auto* wrapping = llvm::dyn_cast<llvm::OverflowingBinaryOperator>(&instruction);
      return cat(name, wrapping != nullptr && wrapping->hasNoUnsignedWrap() ? " nuw" : "",
                 wrapping != nullptr && wrapping->hasNoSignedWrap() ? " nsw " : " ", both());
    }
    switch (instruction.getOpcode()) {
      case Instruction::ICmp:
      case Instruction::FCmp:
        return cat(
            name, ' ',
            llvm::CmpInst::getPredicateName(llvm::cast<llvm::CmpInst>(instruction).getPredicate()).str(), ' ',
            both());
      case Instruction::Select:
      case Instruction::ExtractElement:
      case Instruction::InsertElement:
      case Instruction::Unreachable: return cat(name, ' ', typed_list(instruction.operands()));
      case Instruction::ShuffleVector:
        return cat(name, ' ', typed_list(instruction.operands()), ", ",
                   typed(llvm::cast<llvm::ShuffleVectorInst>(instruction).getShuffleMaskForBitcode()));
      case Instruction::ExtractValue:
        return cat(name, ' ', first(), ", ",
                   kirc::join(llvm::cast<llvm::ExtractValueInst>(instruction).indices(), ", "));
      case Instruction::InsertValue:
        return cat(name, ' ', typed_list(instruction.operands()), ", ",
                   kirc::join(llvm::cast<llvm::InsertValueInst>(instruction).indices(), ", "));
      case Instruction::Ret: return instruction.getNumOperands() == 0 ? "ret void" : "ret " + first();
      case Instruction::Br:
        if (instruction.getNumSuccessors() == 1) return "br " + first();
        return cat("br ", first(), ", ",
                   typed_list(std::array{instruction.getSuccessor(0), instruction.getSuccessor(1)}));
      case Instruction::Switch:
        return cat("switch ", first(), ", ", typed(instruction.getSuccessor(0)), " [",
                   join(llvm::cast<llvm::SwitchInst>(instruction).cases(), " ",
                        [&](const auto& each) {
                          return cat(typed(each.getCaseValue()), ", ", typed(each.getCaseSuccessor()));
                        }),
                   ']');
      case Instruction::PHI:
        return cat("phi ", type(instruction.getType()), ' ',
                   join(instruction.operands(), ", ", [&](const llvm::Use& value) {
                     const std::string incoming = operand(value);
                     return cat('[', incoming, ", ",
                                operand(llvm::cast<llvm::PHINode>(instruction).getIncomingBlock(value)), ']');
                   }));
      case Instruction::Alloca: {
        const auto& slot = llvm::cast<llvm::AllocaInst>(instruction);
        const std::string count = slot.isArrayAllocation() ? cat(", ", typed(slot.getArraySize())) : "";
        const std::string held = type(slot.getAllocatedType());
        return cat("bitcast ", held, "* ",
                   temporary(cat("alloca ", held, count, ", align ", slot.getAlign().value())), " to i8*");
      }
      case Instruction::Load:
      case Instruction::Store: return memory(instruction);
      case Instruction::GetElementPtr:
        return element_address(llvm::cast<llvm::GetElementPtrInst>(instruction));
      case Instruction::AtomicRMW: {
        const auto& update = llvm::cast<llvm::AtomicRMWInst>(instruction);
        if (update.getOperation() > llvm::AtomicRMWInst::UMin || is_for_system(update)) break;
        return cat("atomicrmw ", llvm::AtomicRMWInst::getOperationName(update.getOperation()).str(), ' ',
                   address(update.getPointerOperand(), update.getType()), ", ", typed(update.getValOperand()),
                   " monotonic");
      }
      case Instruction::AtomicCmpXchg:
        if (is_for_system(instruction)) break;
        return cat("cmpxchg ", address(instruction.getOperand(0), instruction.getOperand(1)->getType()), ", ",
                   typed_list(llvm::drop_begin(instruction.operands())), " monotonic monotonic");
      case Instruction::Call: return call(llvm::cast<llvm::CallInst>(instruction));
      default: break;
    }
    return refuse(to_text(instruction));
  }

  const llvm::DataLayout& layout_;
  const SourceMap& sources_;
  bool is_imported_;
  std::string out_;
  NvvmMetadata metadata_;
  std::vector<std::string> kept_;
  llvm::DenseMap<const Value*, size_t> numbers_;
  size_t temporaries_ = 0;
  const Instruction* current_ = nullptr;
  std::optional<Diagnostic> refusal_;
};

}  // namespace

Result<std::string> print_nvvm_ir(const llvm::Module& module, const SourceMap& sources, bool is_imported) {
  return Printer(module.getDataLayout(), sources, is_imported).run(module);
}

}  // namespace kirc

#include "compiler/lower/module_lowering.h"

#include <llvm/IR/ConstantRange.h>

#include "compiler/lower/function_lowering.h"
#include "compiler/support/ir_annotations.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/overloaded.h"
#include "compiler/support/parameter_attributes.h"
#include "compiler/support/text.h"

namespace kirc {
namespace lowering {
namespace {

constexpr int64_t widest_access = 16;

// `$` is legal in PTX and not in KIR, so these names meet no kernel's and none of libdevice's.
std::string private_name(std::string_view name, std::string_view kind) { return cat(name, '$', kind); }

}  // namespace

ModuleLowering::ModuleLowering(const kir::Program& program, const SourceMap& sources,
                               const LowerOptions& options, llvm::Module& module)
    : program_(program),
      sources_(sources),
      options_(options),
      module_(module),
      context_(module.getContext()),
      debug_(module) {}

void ModuleLowering::run() {
  module_.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  debug_.createCompileUnit(llvm::dwarf::DW_LANG_C, debug_file(sources_.name(0)), "kirc", true, "", 0, "",
                           llvm::DICompileUnit::DebugDirectivesOnly);
  for (const kir::Function& source : program_.functions) {
    if (source.kind == kir::FunctionKind::Kernel || source.kind == kir::FunctionKind::Export)
      function(source);
  }
  for (; !unlowered_.empty(); unlowered_.pop_front()) {
    FunctionLowering(*this, *unlowered_.front(), *functions_[unlowered_.front()]).run();
  }
  debug_.finalize();
}

llvm::Type* ModuleLowering::scalar_type(TypeRef type) const {
  switch (type->scalar) {
    case Scalar::Bool: return llvm::Type::getInt1Ty(context_);
    case Scalar::F16: return llvm::Type::getHalfTy(context_);
    case Scalar::BF16: return llvm::Type::getBFloatTy(context_);
    case Scalar::F32: return llvm::Type::getFloatTy(context_);
    case Scalar::F64: return llvm::Type::getDoubleTy(context_);
    default: return llvm::Type::getIntNTy(context_, type->bits());
  }
}

llvm::Type* ModuleLowering::memory_type(TypeRef type) const {
  return type->is(TypeKind::Bool) ? llvm::Type::getInt8Ty(context_) : scalar_type(type);
}

llvm::Type* ModuleLowering::abi_type(TypeRef type) const {
  return type->is_half() ? llvm::Type::getInt16Ty(context_) : memory_type(type);
}

void ModuleLowering::append_leaf_types(TypeRef type, bool in_record, LeafTypes& out) const {
  if (type->is(TypeKind::Array) && in_record) {
    for (int64_t offset = 0; offset < type->size; offset += type->element->size)
      append_leaf_types(type->element, true, out);
  } else if (type->is(TypeKind::Array)) {
    out.push_back(llvm::PointerType::getUnqual(context_));
    out.append(size_t{2} * type->array.rank, llvm::Type::getInt64Ty(context_));
  } else if (type->members.empty() && !type->is(TypeKind::Void)) {
    out.push_back(scalar_type(type));
  }
  for (const kir::TypeMember& member : type->members)
    append_leaf_types(member.type, type->is(TypeKind::Record), out);
}

LeafTypes ModuleLowering::leaf_types(TypeRef type) const {
  LeafTypes leaves;
  append_leaf_types(type, false, leaves);
  return leaves;
}

// What a parameter or a result of the function becomes.
void ModuleLowering::append_values(const kir::Function& function, TypeRef type,
                                   llvm::SmallVectorImpl<AbiValue>& out) const {
  if (!uses_numba_abi(function)) {
    for (llvm::Type* leaf : leaf_types(type)) out.push_back({leaf});
    return;
  }
  std::vector<abi::Slot> slots;
  if (!type->is(TypeKind::Void)) abi::append_slots(kir::to_public(type), slots);
  for (const abi::Slot& slot : slots) {
    out.push_back(
        {slot.is_pointer() ? llvm::PointerType::getUnqual(context_) : abi_type(types().of(slot.scalar)),
         slot});
  }
}

llvm::SmallVector<llvm::Constant*, 2> ModuleLowering::constant(const kir::Number& value, TypeRef type) const {
  using Constants = llvm::SmallVector<llvm::Constant*, 2>;
  return std::visit(
      Overloaded{
          [&](bool flag) { return Constants{llvm::ConstantInt::getBool(context_, flag)}; },
          [&](kir::Integer integer) {
            return Constants{
                llvm::ConstantInt::get(scalar_type(type), static_cast<uint64_t>(integer), type->is_signed())};
          },
          [&](double real) { return Constants{llvm::ConstantFP::get(scalar_type(type), real)}; },
          [&](kir::Complex pair) {
            return Constants{constant(pair.real(), type->element)[0],
                             constant(pair.imag(), type->element)[0]};
          },
      },
      value);
}

llvm::Function* ModuleLowering::function(const kir::Function& function) {
  // An extern function's callee, if it has one, is its definition or first declaration in another file.
  const kir::Function& source = function.kind == kir::FunctionKind::Extern && !function.callees.empty()
                                    ? *function.callees.front()
                                    : function;
  llvm::Function*& lowered = functions_[&source];
  if (lowered == nullptr) {
    lowered = declare(source);
    if (source.kind != kir::FunctionKind::Extern) unlowered_.push_back(&source);
  }
  return lowered;
}

llvm::Function* ModuleLowering::declare(const kir::Function& function) {
  const auto types_of = [](llvm::ArrayRef<AbiValue> values) {
    return llvm::to_vector(llvm::map_range(values, [](const AbiValue& value) { return value.type; }));
  };
  const auto extension = [](const AbiValue& value) {
    if (!value.slot || value.slot->size >= 4) return llvm::Attribute::None;
    return abi::is_signed(value.slot->scalar) ? llvm::Attribute::SExt : llvm::Attribute::ZExt;
  };

  llvm::SmallVector<AbiValue> results;
  llvm::SmallVector<AbiValue> parameters;
  llvm::SmallVector<std::pair<const kir::Variable*, size_t>> first_values;
  append_values(function, function.result, results);
  for (const kir::Variable* parameter : function.parameters) {
    first_values.emplace_back(parameter, parameters.size());
    append_values(function, parameter->type, parameters);
  }
  llvm::Type* result = result_type(context_, types_of(results));
  const bool is_visible = uses_numba_abi(function);
  llvm::Function* lowered = llvm::Function::Create(
      llvm::FunctionType::get(result, types_of(parameters), false),
      is_visible ? llvm::Function::ExternalLinkage : llvm::Function::InternalLinkage,
      is_visible ? std::string(function.name) : private_name(function.name, "fn"), module_);

  const bool is_kernel = function.kind == kir::FunctionKind::Kernel;
  if (results.size() == 1 && extension(results[0]) != llvm::Attribute::None)
    lowered->addRetAttr(extension(results[0]));
  ParameterAttributes attributes(*lowered);
  for (llvm::Argument& argument : lowered->args()) {
    const AbiValue& value = parameters[argument.getArgNo()];
    if (!is_kernel && extension(value) != llvm::Attribute::None)
      attributes.of(argument).addAttribute(extension(value));
    if (value.slot && value.slot->role == abi::Role::Extent) {
      const llvm::ConstantRange not_negative(llvm::APInt(64, 0), llvm::APInt::getSignedMinValue(64));
      attributes.of(argument).addRangeAttr(not_negative);
    }
  }
  for (const auto& [parameter, first] : first_values) {
    const TypeRef type = parameter->type;
    const bool has_slots = is_visible && type->is(TypeKind::Array);
    llvm::Argument* argument =
        lowered->getArg(has_slots ? abi::ArraySlots::of_array(first, type->array.rank).data() : first);
    argument->setName(parameter->name);
    if (parameter->is_restrict) attributes.of(*argument).addAttribute(ir::restrict_attribute);
  }
  add_attributes(function, *lowered);
  return lowered;
}

void ModuleLowering::add_attributes(const kir::Function& source, llvm::Function& function) {
  const kir::Attributes& attributes = source.attributes;
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.addFnAttr(llvm::Attribute::Convergent);  // it may reach a barrier; LLVM drops this when it cannot
  if (source.kind == kir::FunctionKind::Kernel) function.setCallingConv(llvm::CallingConv::PTX_Kernel);
  if (source.is_library) function.addFnAttr(ir::library_attribute);
  if (attributes.noinline) function.addFnAttr(llvm::Attribute::NoInline);
  if (const auto& block = attributes.block) {
    set_dimensions(function, ir::block_attribute, *block);
  } else if (attributes.max_threads > 0) {  // PTX takes one or the other
    function.addFnAttr(ir::max_threads_attribute, cat(attributes.max_threads));
  }
  if (attributes.min_blocks > 0) function.addFnAttr("nvvm.minctasm", cat(attributes.min_blocks));
  if (attributes.max_registers > 0) function.addFnAttr("nvvm.maxnreg", cat(attributes.max_registers));
}

llvm::MDNode* ModuleLowering::describe_array(const kir::Variable& array) const {
  return array_description(context_, array.name, array.type->element->size, array.type->array.extents);
}

llvm::GlobalVariable* ModuleLowering::define_array(const kir::Variable& array) {
  const bool is_dynamic = array.kind == kir::VariableKind::DynamicShared;
  const bool is_constant = array.kind == kir::VariableKind::ConstantArray;
  if (is_dynamic && dynamic_shared_ != nullptr) {
    dynamic_shared_->setAlignment(std::max(dynamic_shared_->getAlign().valueOrOne(), array_alignment(array)));
    return dynamic_shared_;
  }
  llvm::Constant* value =
      llvm::UndefValue::get(llvm::ArrayType::get(llvm::Type::getInt8Ty(context_), array.type->size));
  if (is_constant) {
    const TypeRef element = array.type->element;
    std::vector<llvm::Constant*> leaves;
    for (const kir::Number& number : array.elements) {
      const auto* flag = std::get_if<bool>(&number);
      llvm::append_range(leaves, flag != nullptr ? constant(kir::Integer{*flag}, types().of(Scalar::U8))
                                                 : constant(number, element));
    }
    value = llvm::ConstantArray::get(llvm::ArrayType::get(leaves[0]->getType(), leaves.size()), leaves);
  }
  auto* global = new llvm::GlobalVariable(
      module_, value->getType(), is_constant,
      is_dynamic ? llvm::GlobalValue::ExternalLinkage : llvm::GlobalValue::InternalLinkage,
      is_dynamic ? nullptr : value,
      is_dynamic ? "dynamic$window" : private_name(array.name, is_constant ? "const" : "shared"), nullptr,
      llvm::GlobalValue::NotThreadLocal, is_constant ? ir::Constant : ir::Shared);
  global->setAlignment(array_alignment(array));
  global->setMetadata(ir::array_metadata, describe_array(array));
  if (is_dynamic) dynamic_shared_ = global;
  return global;
}

llvm::Align array_alignment(const kir::Variable& array) {
  return std::max(llvm::commonAlignment(llvm::Align(widest_access), array.type->size),
                  llvm::Align(array.least_alignment));
}

llvm::Constant* ModuleLowering::array_address(const kir::Variable& array) {
  llvm::GlobalVariable*& global = arrays_[&array];
  if (global == nullptr) global = define_array(array);
  return llvm::ConstantExpr::getAddrSpaceCast(global, llvm::PointerType::getUnqual(context_));
}

llvm::Constant* ModuleLowering::string(std::string_view text) {
  llvm::Constant*& address = strings_[text];
  if (address == nullptr) address = define_string(module_, text);
  return address;
}

llvm::DIFile* ModuleLowering::debug_file(std::string_view name) { return debug_.createFile(name, ""); }

llvm::DISubprogram* ModuleLowering::new_subprogram(const kir::Function& function) {
  const Position position = sources_.origin(function.span);
  llvm::DIFile* file = debug_file(position.file);
  return debug_.createFunction(file, function.name, function.name, file, position.line,
                               debug_.createSubroutineType(debug_.getOrCreateTypeArray({})), position.line,
                               llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition);
}

llvm::DILocation* ModuleLowering::location(Span span, llvm::DISubprogram* function) {
  const Position position = sources_.origin(span);
  llvm::DILocalScope* scope = function;
  if (function->getFilename() != llvm::StringRef(position.file))
    scope = debug_.createLexicalBlockFile(function, debug_file(position.file));
  return llvm::DILocation::get(context_, position.line, position.column, scope);
}

}  // namespace lowering

void lower(const kir::Program& program, const SourceMap& sources, const LowerOptions& options,
           llvm::Module& module) {
  lowering::ModuleLowering(program, sources, options, module).run();
}

}  // namespace kirc

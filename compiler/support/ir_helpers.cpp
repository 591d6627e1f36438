#include "compiler/support/ir_helpers.h"

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/InlineAsm.h>

#include "compiler/support/ir_conventions.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

char register_class(llvm::Type* type) {
  if (type->isFloatTy()) return 'f';
  if (type->isDoubleTy()) return 'd';
  if (type->isIntegerTy(16)) return 'h';
  return type->isIntegerTy(32) ? 'r' : 'l';
}

llvm::SmallVector<llvm::Type*> types_of(llvm::ArrayRef<llvm::Value*> values) {
  return llvm::to_vector(llvm::map_range(values, [](llvm::Value* value) { return value->getType(); }));
}

}  // namespace

llvm::Constant* define_string(llvm::Module& module, std::string_view text) {
  // Counting the variables takes a walk through them all, so the last one's number serves where it has one.
  size_t number = 0;
  llvm::StringRef last = module.global_empty() ? "" : std::prev(module.global_end())->getName();
  number = last.consume_front("text$") && !last.getAsInteger(10, number) ? number + 1 : module.global_size();
  llvm::Constant* bytes = llvm::ConstantDataArray::getString(module.getContext(), text);
  auto* global =
      new llvm::GlobalVariable(module, bytes->getType(), true, llvm::GlobalValue::InternalLinkage, bytes,
                               cat("text$", number), nullptr, llvm::GlobalValue::NotThreadLocal, ir::Global);
  global->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Global);
  return llvm::ConstantExpr::getAddrSpaceCast(global, llvm::PointerType::getUnqual(module.getContext()));
}

std::string_view string_at(const llvm::Value* address) {
  const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(address->stripPointerCasts());
  if (global == nullptr || !global->hasInitializer()) return {};
  const auto* bytes = llvm::dyn_cast<llvm::ConstantDataArray>(global->getInitializer());
  return bytes != nullptr && bytes->isString() ? bytes->getAsString().drop_back() : "";
}

llvm::CallInst* call_named(llvm::IRBuilderBase& builder, std::string_view name, llvm::Type* result,
                           llvm::ArrayRef<llvm::Value*> arguments) {
  llvm::Module* module = builder.GetInsertBlock()->getModule();
  return builder.CreateCall(
      module->getOrInsertFunction(name, llvm::FunctionType::get(result, types_of(arguments), false)),
      arguments);
}

llvm::CallInst* call_inline_ptx(llvm::IRBuilderBase& builder, std::string_view text, llvm::Type* result,
                                llvm::ArrayRef<llvm::Value*> operands, AsmEffects effects) {
  std::vector<std::string> constraints;
  if (!result->isVoidTy()) {
    for (llvm::Type* type : result->isStructTy() ? result->subtypes() : llvm::ArrayRef(result)) {
      constraints.push_back(cat('=', register_class(type)));
    }
  }
  for (const llvm::Value* operand : operands) constraints.push_back(cat(register_class(operand->getType())));
  if (effects != AsmEffects::None) constraints.emplace_back("~{memory}");
  llvm::CallInst* call =
      builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(result, types_of(operands), false),
                                              text, join(constraints, ","), effects != AsmEffects::None),
                         operands);
  call->setDoesNotThrow();
  if (effects == AsmEffects::Any) call->setConvergent();
  if (effects == AsmEffects::None) call->setDoesNotAccessMemory();
  return call;
}

llvm::Type* result_type(llvm::LLVMContext& context, llvm::ArrayRef<llvm::Type*> members) {
  if (members.empty()) return llvm::Type::getVoidTy(context);
  return members.size() == 1 ? members[0] : llvm::StructType::get(context, members);
}

llvm::Value* pack_values(llvm::IRBuilderBase& builder, llvm::ArrayRef<llvm::Value*> members) {
  if (members.size() < 2) return members.empty() ? nullptr : members[0];
  llvm::Value* packed = llvm::UndefValue::get(result_type(builder.getContext(), types_of(members)));
  for (unsigned at = 0; at < members.size(); ++at)
    packed = builder.CreateInsertValue(packed, members[at], at);
  return packed;
}

llvm::SmallVector<llvm::Value*, 4> unpack_values(llvm::IRBuilderBase& builder, llvm::Value* packed) {
  llvm::Type* type = packed->getType();
  if (type->isVoidTy()) return {};
  if (!type->isStructTy()) return {packed};
  llvm::SmallVector<llvm::Value*, 4> members;
  for (unsigned at = 0; at < type->getStructNumElements(); ++at)
    members.push_back(builder.CreateExtractValue(packed, at));
  return members;
}

void replace_instruction(llvm::Instruction* old, llvm::Value* value) {
  if (value != nullptr && !old->getType()->isVoidTy()) old->replaceAllUsesWith(value);
  old->eraseFromParent();
}

std::vector<llvm::CallInst*> calls_to(llvm::Function* function) {
  std::vector<llvm::CallInst*> calls;
  if (function == nullptr) return calls;
  for (llvm::User* user : function->users()) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(user);
    if (call != nullptr && call->getCalledOperand() == function) calls.push_back(call);
  }
  std::ranges::reverse(calls);  // a use list starts with the newest
  return calls;
}

llvm::SmallPtrSet<llvm::Function*, 8> functions_reaching(
    llvm::Module& module, llvm::function_ref<bool(llvm::Instruction&)> matches) {
  llvm::SmallPtrSet<llvm::Function*, 8> found;
  std::vector<llvm::Function*> work;
  for (llvm::Function& function : module) {
    if (llvm::any_of(llvm::instructions(function), matches)) work.push_back(&function);
  }
  while (!work.empty()) {
    llvm::Function* function = work.back();
    work.pop_back();
    if (!found.insert(function).second) continue;
    for (llvm::CallInst* call : calls_to(function)) work.push_back(call->getFunction());
  }
  return found;
}

Position position_of(const llvm::Instruction& instruction) {
  const llvm::DILocation* location = instruction.getDebugLoc();
  if (location == nullptr) return {};
  return {location->getFilename(), static_cast<int>(location->getLine()),
          static_cast<int>(location->getColumn())};
}

std::string path_of(const llvm::DIScope& scope) {
  const std::string_view folder = scope.getDirectory();
  const std::string_view file = scope.getFilename();
  return folder.empty() || file.starts_with('/') ? cat(file) : cat(folder, '/', file);
}

std::string to_text(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

std::string to_text(const llvm::Value& value) {
  std::string text;
  llvm::raw_string_ostream(text) << value;
  return llvm::StringRef(text).split(", !").first.trim().str();
}

}  // namespace kirc

// What a host needs to know to launch the kernels.
#include <llvm/ADT/SCCIterator.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/CallGraph.h>

#include "compiler/abi/slots.h"
#include "compiler/import/helpers.h"
#include "compiler/import/steps.h"
#include "compiler/kir/front_end.h"
#include "compiler/support/ir_annotations.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::importing {
namespace {

// A structure that is passed by value gets a type that no argument has.
Type flat_type(const llvm::Argument& argument) {
  llvm::Type* type = argument.hasByValAttr() ? argument.getParamByValType() : argument.getType();
  if (type->isPointerTy()) return Type::of(Scalar::U64);
  if (type->isIntegerTy(1)) return Type::of(Scalar::Bool);
  if (type->isHalfTy()) return Type::of(Scalar::F16);
  if (type->isBFloatTy()) return Type::of(Scalar::BF16);
  if (type->isFloatTy()) return Type::of(Scalar::F32);
  if (type->isDoubleTy()) return Type::of(Scalar::F64);
  for (const abi::ScalarRow& row : abi::scalars) {
    if (abi::is_signed(row.scalar) && type->isIntegerTy(8 * row.size)) return Type::of(row.scalar);
  }
  Type whole{.size = static_cast<int64_t>(argument.getParent()->getDataLayout().getTypeAllocSize(type))};
  llvm::raw_string_ostream(whole.name) << *type;
  return whole;
}

// IR's integers have no sign, and Numba passes bool, f16 and bf16 as integers.
bool fits(const abi::Slot& slot, const llvm::Argument& argument) {
  const Type flat = flat_type(argument);
  const auto is_real = [](Scalar scalar) { return scalar == Scalar::F32 || scalar == Scalar::F64; };
  return same_representation(flat, Type::of(flat.scalar)) && flat.size == slot.size &&
         is_real(flat.scalar) == is_real(slot.scalar) &&
         (slot.role != abi::Role::Data || argument.getType()->isPointerTy());
}

Status declare(const KernelInfo& signature, llvm::Function& kernel) {
  std::vector<abi::Slot> slots;
  std::vector<const Parameter*> owners;
  for (const Parameter& parameter : signature.parameters) {
    abi::append_slots(parameter.type, slots);
    owners.resize(slots.size(), &parameter);
  }
  const auto mismatch = [&](const std::string& why) {
    return Error(ErrorKind::Input,
                 cat("the signature of ", quote(signature.name), " does not fit its IR: ", why));
  };
  if (slots.size() != kernel.arg_size())
    return mismatch(
        cat("it makes ", counted(std::ssize(slots), "parameter"), ", and the IR has ", kernel.arg_size()));
  for (const auto& [slot, owner, argument] : llvm::zip_equal(slots, owners, kernel.args())) {
    if (!fits(slot, argument)) {
      return mismatch(cat(quote(owner->name), " is ", owner->type.name, ", and parameter ",
                          argument.getArgNo() + 1, " of the IR is ", flat_type(argument).name));
    }
    if (slot.role == abi::Role::Data && owner->is_restrict)
      argument.addAttr(llvm::Attribute::get(kernel.getContext(), ir::restrict_attribute));
  }
  if (signature.block) {  // PTX takes one or the other
    set_dimensions(kernel, ir::block_attribute, *signature.block);
    kernel.removeFnAttr(ir::max_threads_attribute);
  }
  return {};
}

Result<std::vector<KernelInfo>> read_signatures(Unit& unit) {
  if (unit.options.signatures.empty()) return std::vector<KernelInfo>();
  const Source source{"<signatures>", unit.options.signatures};
  const kir::CheckedSources checked =
      KIRC_TRY(kir::run_front_end({&source, 1}, {}, unit.target, unit.sources));
  std::vector<KernelInfo> signatures = kir::kernels_of(*checked.program);
  for (const KernelInfo& signature : signatures) {
    llvm::Function* kernel = unit.module->getFunction(signature.name);
    if (kernel == nullptr || kernel->getCallingConv() != llvm::CallingConv::PTX_Kernel)
      return Error(ErrorKind::Input,
                   cat("the signatures declare ", quote(signature.name), ", which is no kernel of the IR"));
    KIRC_CHECK(declare(signature, *kernel));
  }
  return signatures;
}

// Names are safe to type on a command line: Numba's `arg.x.4` becomes `x_4`.
std::vector<Parameter> flat_parameters(const llvm::Function& kernel) {
  std::vector<Parameter> parameters;
  for (const llvm::Argument& argument : kernel.args()) {
    llvm::StringRef given = argument.getName();
    given.consume_front("arg.");
    std::string name = given.str();
    std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
    if (name.empty() || !llvm::isAlpha(name[0])) name = cat('p', argument.getArgNo());
    while (std::ranges::count(parameters, name, &Parameter::name) > 0) name += '_';
    parameters.push_back({name, flat_type(argument)});
  }
  return parameters;
}

}  // namespace

void follow_calls(Unit& unit) {
  llvm::CallGraph calls(*unit.module);
  for (KernelInfo& info : unit.kernels) {
    for (auto group = llvm::scc_begin(calls[unit.module->getFunction(info.name)]); !group.isAtEnd();
         ++group) {
      const llvm::Function* function = group->front()->getFunction();
      const std::string_view name = function != nullptr ? function->getName() : "";
      info.recursive |= group.hasCycle();
      info.cooperative |= name == synchronise_group || name == ir::grid_sync;
    }
  }
}

Status list_kernels(Unit& unit) {
  const std::vector<KernelInfo> signatures = KIRC_TRY(read_signatures(unit));
  for (llvm::Function& kernel : *unit.module) {
    if (kernel.getCallingConv() != llvm::CallingConv::PTX_Kernel || kernel.isDeclaration()) continue;
    if (kernel.hasLocalLinkage()) kernel.setLinkage(llvm::Function::ExternalLinkage);
    KernelInfo& info = unit.kernels.emplace_back();
    info.name = kernel.getName();
    const auto signature = std::ranges::find(signatures, info.name, &KernelInfo::name);
    info.parameters = signature != signatures.end() ? signature->parameters : flat_parameters(kernel);
    info.block = dimensions(kernel, ir::block_attribute);
    if (info.block) set_dimensions(kernel, ir::block_attribute, *info.block);
    if (const std::optional<Dim3> most = dimensions(kernel, ir::max_threads_attribute)) {
      set_dimensions(kernel, ir::max_threads_attribute, *most);
      info.max_threads = std::min(info.max_threads, most->count());
    }
  }
  follow_calls(unit);
  return {};
}

}  // namespace kirc::importing

// An address is followed forwards from the kernel's parameter: through arithmetic, structures, local
// variables and calls. A call's results go back only to the calls that brought the same thing in, so a helper
// that serves an input and an output does not mix them up.
#include "compiler/analysis/array_uses.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <map>
#include <set>

#include "compiler/facts/facts.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

using llvm::Value;

constexpr int64_t anywhere = std::numeric_limits<int64_t>::min();

int64_t moved(int64_t offset, std::optional<int64_t> by) {
  int64_t sum = 0;
  return offset == anywhere || !by || __builtin_add_overflow(offset, *by, &sum) ? anywhere : sum;
}

// A value through which the array can be reached.
struct Lead {
  enum class Kind : uint8_t {
    Address,       // it is, or holds at `offset`, an address in the array
    MaybeAddress,  // or perhaps something else that was made from one
    Variable,      // it points to a thread's own memory, which may hold such an address at `offset`
  };

  const Value* value;
  Kind kind;
  int64_t offset = 0;

  auto operator<=>(const Lead&) const = default;
};

using Kind = Lead::Kind;

// What inline PTX of one instruction does with the address in an operand.
ArrayUse use_in_ptx(const llvm::CallBase& call, unsigned argument) {
  const auto& ptx = *llvm::cast<llvm::InlineAsm>(call.getCalledOperand());
  const llvm::StringRef text = llvm::StringRef(ptx.getAsmString()).trim().rtrim(';');
  const auto outputs =
      llvm::count_if(ptx.ParseConstraints(), [](const llvm::InlineAsm::ConstraintInfo& operand) {
        return operand.Type == llvm::InlineAsm::isOutput;
      });
  const std::string plain = cat('$', outputs + argument);
  const std::string braced = cat("${", outputs + argument, '}');
  const std::string& operand = text.contains(braced) ? braced : plain;
  if (text.contains(';') || text.count(plain) + text.count(braced) != 1 ||
      !(text.contains(cat('[', operand, ']')) || text.contains(cat('[', operand, '+'))))
    return ArrayUse::Unknown;
  const llvm::StringRef instruction = text.split('.').first;
  if (llvm::is_contained({"ld", "ldu", "prefetch", "prefetchu"}, instruction)) return ArrayUse::Read;
  return llvm::is_contained({"st", "atom", "red"}, instruction) ? ArrayUse::Written : ArrayUse::Unknown;
}

// The same for a function without a body.
ArrayUse use_in_declaration(const llvm::CallBase& call, unsigned argument) {
  const llvm::Function& callee = *call.getCalledFunction();
  const llvm::StringRef name = callee.getName();
  if (name == "vprintf" || name == llvm::StringRef(ir::declare_local) || name == llvm::StringRef(ir::fail))
    return ArrayUse::Read;
  if (!callee.isIntrinsic()) return ArrayUse::Unknown;
  if (llvm::isa<llvm::MemIntrinsic>(call) || name.starts_with("llvm.nvvm.atomic.")) {
    if (argument == 0) return ArrayUse::Written;
    return llvm::isa<llvm::MemTransferInst>(call) && argument == 1 ? ArrayUse::Read : ArrayUse::Unknown;
  }
  const bool reads =
      call.getArgOperand(argument)->getType()->isPointerTy() &&
      (call.onlyReadsMemory() || call.onlyReadsMemory(argument) || name.starts_with("llvm.nvvm.prefetch"));
  return reads || llvm::cast<llvm::IntrinsicInst>(call).isAssumeLikeIntrinsic() ? ArrayUse::Read
                                                                                : ArrayUse::Unknown;
}

// Unoptimised code keeps each parameter in such a variable. What is loaded from it is what was stored.
bool is_assigned_once(const llvm::StoreInst& store) {
  const Value* variable = store.getPointerOperand();
  return llvm::isa<llvm::AllocaInst>(variable) &&
         llvm::all_of(variable->users(), [&](const llvm::User* user) {
           return user == &store ||
                  (llvm::isa<llvm::LoadInst>(user) && user->getType() == store.getValueOperand()->getType());
         });
}

class Search {
 public:
  explicit Search(const llvm::Argument& parameter) : layout_(parameter.getParent()->getDataLayout()) {
    const Lead start{&parameter, Kind::Address};
    kernel_ = &visits_[start];
    add(*kernel_, start);
  }

  ArrayUse run() {
    while (!work_.empty() && use_ != ArrayUse::Written) {
      const auto [visit, lead] = work_.pop_back_val();
      for (const llvm::Use& use : lead.value->uses()) follow(*visit, lead, use);
    }
    return use_;
  }

 private:
  // A function, as it is entered with one lead.
  struct Visit {
    std::set<Lead> seen;
    std::set<Lead>
        results;  // the value is a parameter that the address is stored through, or null if returned
    std::vector<std::pair<Visit*, const llvm::CallBase*>> callers;
  };

  void note(ArrayUse use, Kind kind = Kind::MaybeAddress) {
    if (use == ArrayUse::Read || use_ == ArrayUse::Written) return;
    use_ = kind == Kind::Address ? use : ArrayUse::Unknown;
  }

  // A loop or a recursion could otherwise make new offsets for ever.
  Lead widened(Lead lead) {
    constexpr size_t most_offsets = 16;
    std::set<int64_t>& known = offsets_[lead.value];
    if (known.size() < most_offsets) known.insert(lead.offset);
    if (known.contains(lead.offset)) return lead;
    return {lead.value, std::max(lead.kind, Kind::MaybeAddress), anywhere};
  }

  void add(Visit& visit, Lead lead) {
    lead = widened(lead);
    if (visit.seen.insert(lead).second) work_.emplace_back(&visit, lead);
  }

  int64_t size_of(llvm::Type* type) const { return static_cast<int64_t>(layout_.getTypeAllocSize(type)); }

  int64_t offset_of(llvm::Type* type, llvm::ArrayRef<unsigned> indices) const {
    int64_t offset = 0;
    for (const unsigned index : indices) {
      auto* structure = llvm::dyn_cast<llvm::StructType>(type);
      type = llvm::GetElementPtrInst::getTypeAtIndex(type, index);
      offset += structure != nullptr
                    ? static_cast<int64_t>(layout_.getStructLayout(structure)->getElementOffset(index))
                    : index * size_of(type);
    }
    return offset;
  }

  // Adds `part`, which is the bytes from `start` on, if the address can lie in it.
  void add_part(Visit& visit, const Value* part, Kind kind, int64_t offset, int64_t start) {
    constexpr int64_t address_bytes = 8;
    if (offset == anywhere) return add(visit, {part, Kind::MaybeAddress, anywhere});
    const int64_t size = size_of(part->getType());
    if (offset >= start + size || offset <= start - address_bytes) return;
    const bool is_whole = offset >= start && offset + address_bytes <= start + size;
    add(visit, is_whole ? Lead{part, kind, offset - start} : Lead{part, Kind::MaybeAddress, anywhere});
  }

  void store(Visit& visit, const Value* pointer, int64_t offset) {
    llvm::APInt distance(layout_.getIndexTypeSizeInBits(pointer->getType()), 0);
    const Value* base =
        pointer->stripAndAccumulateConstantOffsets(layout_, distance, /*AllowNonInbounds=*/true);
    const Value* object = llvm::getUnderlyingObject(base, /*MaxLookup=*/0);
    if (!llvm::isa<llvm::AllocaInst, llvm::Argument>(object)) return note(ArrayUse::Unknown);
    const Lead variable =
        widened({object, Kind::Variable, object == base ? moved(offset, distance.getSExtValue()) : anywhere});
    add(visit, variable);
    if (llvm::isa<llvm::Argument>(object)) add_result(visit, variable);
  }

  void add_result(Visit& visit, const Lead& result) {
    if (&visit == kernel_) note(ArrayUse::Unknown);  // it is stored in another array
    if (!visit.results.insert(result).second) return;
    for (const auto& [caller, call] : visit.callers) hand_back(*caller, *call, result);
  }

  void hand_back(Visit& caller, const llvm::CallBase& call, const Lead& result) {
    if (result.value == nullptr) return add(caller, {&call, result.kind, result.offset});
    store(caller, call.getArgOperand(llvm::cast<llvm::Argument>(result.value)->getArgNo()), result.offset);
  }

  void follow_call(Visit& visit, const Lead& lead, const llvm::CallBase& call, const llvm::Use& use) {
    if (!call.isArgOperand(&use))
      return note(llvm::isa<llvm::AssumeInst>(call) ? ArrayUse::Read : ArrayUse::Unknown);
    const unsigned position = call.getArgOperandNo(&use);
    const bool is_variable = lead.kind == Kind::Variable;
    if (call.isInlineAsm())
      return note(is_variable ? ArrayUse::Unknown : use_in_ptx(call, position), lead.kind);
    const llvm::Function* callee = call.getCalledFunction();
    if (callee == nullptr || position >= callee->arg_size()) return note(ArrayUse::Unknown);
    if (call.isByValArgument(position) && !is_variable) return;  // the callee gets a copy
    if (!callee->isDeclaration()) {
      const Lead entry = widened({callee->getArg(position), lead.kind, lead.offset});
      Visit& inner = visits_[entry];
      inner.callers.emplace_back(&visit, &call);
      add(inner, entry);
      for (const Lead& result : std::set(inner.results)) hand_back(visit, call, result);
    } else if (is_variable) {
      if (llvm::isa<llvm::MemTransferInst>(call) && position == 1)
        return store(visit, call.getArgOperand(0), lead.offset);
      const bool loads = callee->isIntrinsic() && !call.getType()->isVoidTy();
      if (!llvm::isa<llvm::MemIntrinsic>(call))
        note(loads ? ArrayUse::Unknown : use_in_declaration(call, position));
    } else if (callee->isIntrinsic() && call.doesNotAccessMemory() &&
               !callee->getName().starts_with("llvm.nvvm.ld")) {
      const bool is_same = call.getType()->isPointerTy() && position == 0;
      add(visit, is_same ? Lead{&call, lead.kind} : Lead{&call, Kind::MaybeAddress, anywhere});
    } else {
      note(use_in_declaration(call, position), lead.kind);
      if (call.getType()->isPointerTy()) add(visit, {&call, Kind::MaybeAddress});
    }
  }

  void follow_variable(Visit& visit, const Lead& lead, const llvm::Instruction& user, unsigned operand) {
    if (llvm::isa<llvm::LoadInst>(user)) return add_part(visit, &user, Kind::MaybeAddress, lead.offset, 0);
    if (llvm::isa<llvm::StoreInst>(user) && operand == 1) return;
    const auto* step = llvm::dyn_cast<llvm::GetElementPtrInst>(&user);
    if (step == nullptr || !step->getType()->isPointerTy()) return note(ArrayUse::Unknown);
    llvm::APInt distance(layout_.getIndexTypeSizeInBits(step->getType()), 0);
    const bool is_fixed = step->accumulateConstantOffset(layout_, distance);
    add(visit, {step, Kind::Variable, is_fixed ? moved(lead.offset, (-distance).getSExtValue()) : anywhere});
  }

  void follow_address(Visit& visit, const Lead& lead, const llvm::Instruction& user, unsigned operand) {
    if (llvm::isa<llvm::LoadInst>(user)) return;
    if (llvm::isa<llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst>(user))
      return note(operand == 0 ? ArrayUse::Written : ArrayUse::Unknown, lead.kind);
    if (const auto* write = llvm::dyn_cast<llvm::StoreInst>(&user)) {
      if (operand == 1) return note(ArrayUse::Written, lead.kind);
      if (!is_assigned_once(*write)) return store(visit, write->getPointerOperand(), lead.offset);
      for (const Value* load : write->getPointerOperand()->users()) {
        if (load != write) add(visit, {load, lead.kind, lead.offset});
      }
    } else if (const auto* part = llvm::dyn_cast<llvm::ExtractValueInst>(&user)) {
      add_part(visit, part, lead.kind, lead.offset, offset_of(lead.value->getType(), part->getIndices()));
    } else if (const auto* whole = llvm::dyn_cast<llvm::InsertValueInst>(&user)) {
      const int64_t start = offset_of(whole->getType(), whole->getIndices());
      if (operand == 1) return add(visit, {whole, lead.kind, moved(lead.offset, start)});
      if (lead.offset < start || lead.offset >= start + size_of(whole->getOperand(1)->getType()))
        add(visit, {whole, lead.kind, lead.offset});
    } else {
      const bool is_same = user.getType()->isIntOrPtrTy() && lead.offset == 0 &&
                           (llvm::isa<llvm::PtrToIntInst, llvm::IntToPtrInst>(user) ||
                            user.getOpcode() == llvm::Instruction::Add ||
                            (llvm::isa<llvm::GetElementPtrInst>(user) && operand == 0));
      add(visit, is_same ? Lead{&user, lead.kind} : Lead{&user, Kind::MaybeAddress, anywhere});
    }
  }

  void follow(Visit& visit, const Lead& lead, const llvm::Use& use) {
    const auto& user = *llvm::cast<llvm::Instruction>(use.getUser());
    if (llvm::isa<llvm::ICmpInst, llvm::BranchInst, llvm::SwitchInst>(user)) return;
    if (llvm::isa<llvm::SelectInst>(user) && use.getOperandNo() == 0) return;
    if (llvm::isa<llvm::PHINode, llvm::SelectInst, llvm::FreezeInst, llvm::AddrSpaceCastInst>(user))
      return add(visit, {&user, lead.kind, lead.offset});
    if (llvm::isa<llvm::ReturnInst>(user)) return add_result(visit, {nullptr, lead.kind, lead.offset});
    if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&user)) return follow_call(visit, lead, *call, use);
    if (lead.kind == Kind::Variable) return follow_variable(visit, lead, user, use.getOperandNo());
    follow_address(visit, lead, user, use.getOperandNo());
  }

  const llvm::DataLayout& layout_;
  std::map<Lead, Visit> visits_;
  Visit* kernel_ = nullptr;
  std::map<const Value*, std::set<int64_t>> offsets_;
  llvm::SmallVector<std::pair<Visit*, Lead>> work_;
  ArrayUse use_ = ArrayUse::Read;
};

void collect_addresses(Type& type, std::vector<Type*>& found) {
  if (type.kind == Type::Kind::Tuple) {
    for (Member& member : type.members) collect_addresses(member.type, found);
  } else if (type.kind == Type::Kind::Array || type.kind == Type::Kind::Record ||
             (type.kind == Type::Kind::Scalar && type.scalar == Scalar::U64)) {
    found.push_back(&type);
  }
}

// Visits each array, record and u64 among the parameters, with the IR's parameter for its address.
void for_each_address(Unit& unit, llvm::function_ref<void(Type&, const llvm::Argument&)> visit) {
  for (KernelInfo& kernel : unit.kernels) {
    std::vector<Type*> types;
    for (Parameter& parameter : kernel.parameters) collect_addresses(parameter.type, types);
    const llvm::Function& function = *unit.module->getFunction(kernel.name);
    const Quantities quantities(kernel);
    auto next = types.begin();
    for (const Quantity& quantity : quantities.all) {
      if (quantity.kind == Quantity::Kind::Address ||
          (quantity.kind == Quantity::Kind::Integer && quantity.scalar == Scalar::U64))
        visit(**next++, *function.getArg(quantity.index));
    }
  }
}

}  // namespace

void mark_pointer_parameters(Unit& unit) {
  for_each_address(unit, [](Type& type, const llvm::Argument& parameter) {
    type.is_pointer =
        type.kind == Type::Kind::Scalar && parameter.getType()->isPointerTy() && !parameter.hasByValAttr();
  });
}

void record_array_uses(Unit& unit) {
  for_each_address(unit, [](Type& type, const llvm::Argument& parameter) {
    if (type.use == ArrayUse::Read || (type.kind == Type::Kind::Scalar && !type.is_pointer)) return;
    if (const ArrayUse use = Search(parameter).run(); use != ArrayUse::Unknown) type.use = use;
  });
}

}  // namespace kirc

// Calls of intrinsics.
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "compiler/import/steps.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc::importing {
namespace {

namespace id = llvm::Intrinsic;
using llvm::Value;

// One of libNVVM's intrinsics that LLVM 22 has as several. A constant operand picks among them.
struct Family {
  std::string_view name;
  int mode_operand;  // -1 when there is none
  uint64_t mode;
  id::ID intrinsic;
};

constexpr auto families = std::to_array<Family>({
    {"llvm.nvvm.shfl.sync.i32", 1, 0, id::nvvm_shfl_sync_idx_i32},
    {"llvm.nvvm.shfl.sync.i32", 1, 1, id::nvvm_shfl_sync_up_i32},
    {"llvm.nvvm.shfl.sync.i32", 1, 2, id::nvvm_shfl_sync_down_i32},
    {"llvm.nvvm.shfl.sync.i32", 1, 3, id::nvvm_shfl_sync_bfly_i32},
    {"llvm.nvvm.vote.sync", 1, 0, id::nvvm_vote_all_sync},
    {"llvm.nvvm.vote.sync", 1, 1, id::nvvm_vote_any_sync},
    {"llvm.nvvm.vote.sync", 1, 2, id::nvvm_vote_uni_sync},
    {"llvm.nvvm.vote.sync", 1, 3, id::nvvm_vote_ballot_sync},
    {"llvm.nvvm.match.all.sync.i32", -1, 0, id::nvvm_match_all_sync_i32p},
    {"llvm.nvvm.match.all.sync.i64", -1, 0, id::nvvm_match_all_sync_i64p},
    {"llvm.nvvm.membar", 0, 0, id::nvvm_membar_gl},
    {"llvm.nvvm.membar", 0, 1, id::nvvm_membar_cta},
    {"llvm.nvvm.membar", 0, 2, id::nvvm_membar_sys},
    {"llvm.nvvm.membar", 0, 4, id::nvvm_fence_sc_cluster},
    {"llvm.nvvm.cluster.barrier", 0, 0, id::nvvm_barrier_cluster_arrive},
    {"llvm.nvvm.cluster.barrier", 0, 1, id::nvvm_barrier_cluster_wait},
    {"llvm.nvvm.cluster.barrier", 0, 16, id::nvvm_barrier_cluster_arrive_relaxed},
    {"llvm.nvvm.read.cluster.info", 0, 0, id::nvvm_is_explicit_cluster},
    {"llvm.nvvm.bar.sync.all", -1, 0, id::nvvm_barrier_cta_sync_all},
    {"llvm.cuda.syncthreads", -1, 0, id::nvvm_barrier_cta_sync_aligned_all},
});

// No GPU has an instruction for these, and libdevice has a function of the same name.
constexpr auto libdevice_intrinsics = std::to_array(
    {id::sin, id::cos, id::tan, id::asin, id::acos, id::atan, id::atan2, id::sinh, id::cosh, id::tanh,
     id::exp, id::exp2, id::exp10, id::log, id::log2, id::log10, id::pow, id::powi, id::ldexp});

// A shuffle also tells whether its source lane was in range, which costs a register.
id::ID with_predicate(id::ID intrinsic) {
  switch (intrinsic) {
    case id::nvvm_shfl_sync_idx_i32: return id::nvvm_shfl_sync_idx_i32p;
    case id::nvvm_shfl_sync_up_i32: return id::nvvm_shfl_sync_up_i32p;
    case id::nvvm_shfl_sync_down_i32: return id::nvvm_shfl_sync_down_i32p;
    case id::nvvm_shfl_sync_bfly_i32: return id::nvvm_shfl_sync_bfly_i32p;
    default: return intrinsic;
  }
}

bool takes_first_member(const llvm::User* user) {
  const auto* member = llvm::dyn_cast<llvm::ExtractValueInst>(user);
  return member != nullptr && member->getIndices()[0] == 0;
}

// The structure may have a name.
bool is_value_and_predicate(const llvm::Type* type) {
  return type->isStructTy() && type->getStructNumElements() == 2 &&
         type->getStructElementType(0)->isIntegerTy(32) && type->getStructElementType(1)->isIntegerTy(1);
}

Status replace_unknown_intrinsic(const Unit& unit, llvm::CallInst& call, std::string_view name) {
  if (matrix_layout_operand(name)) {
    if (replace_matrix_operation(call, name)) return {};
    return error_at(unit, call, cat(quote(name), " has the wrong name, types or layout"));
  }
  if (name == "llvm.nvvm.isspacep.cluster.shared" && call.getType()->isIntegerTy(1) && call.arg_size() == 1 &&
      call.getArgOperand(0)->getType() == llvm::PointerType::get(call.getContext(), 0)) {
    call.setCalledFunction(id::getOrInsertDeclaration(unit.module.get(), id::nvvm_isspacep_shared_cluster));
    return {};
  }
  const auto* family = std::ranges::find(families, name, &Family::name);
  if (family == families.end())
    return error_at(unit, call, cat("kirc does not know the intrinsic ", quote(name)));
  const auto misdeclared = [&] {
    return error_at(unit, call, cat(quote(name), " is declared with the wrong types"));
  };
  llvm::SmallVector<Value*> arguments(call.args());
  if (const int at = family->mode_operand; at >= 0) {
    if (at >= std::ssize(arguments)) return misdeclared();
    const auto* mode = llvm::dyn_cast<llvm::ConstantInt>(arguments[at]);
    family = std::ranges::find_if(families, [&](const Family& row) {
      return row.name == name && mode != nullptr && mode->equalsInt(row.mode);
    });
    if (family == families.end())
      return error_at(unit, call, cat("the mode of ", quote(name), " is not one of its constants"));
    arguments.erase(arguments.begin() + at);
  }
  llvm::IRBuilder<> builder(&call);
  const id::ID intrinsic =
      llvm::all_of(call.users(), takes_first_member) ? family->intrinsic : with_predicate(family->intrinsic);
  llvm::Function* callee = id::getOrInsertDeclaration(unit.module.get(), intrinsic);
  if (name == "llvm.cuda.syncthreads") arguments.push_back(builder.getInt32(0));  // the barrier's number
  const bool is_register = intrinsic == id::nvvm_is_explicit_cluster;
  if (!(callee->getReturnType()->isVoidTy() ? call.getType()->isVoidTy()
        : is_register                       ? call.getType()->isIntegerTy(32)
                                            : is_value_and_predicate(call.getType())) ||
      !llvm::equal(callee->getFunctionType()->params(),
                   llvm::map_range(arguments, std::mem_fn(&Value::getType))))
    return misdeclared();
  Value* result = builder.CreateCall(callee, arguments);
  if (is_register) {
    result = builder.CreateZExt(result, call.getType());
  } else if (result->getType() != call.getType()) {
    Value* pair = llvm::Constant::getNullValue(call.getType());
    for (Value* part : unpack_values(builder, result))
      pair = builder.CreateInsertValue(pair, part, part->getType()->isIntegerTy(1) ? 1 : 0);
    result = pair;
  }
  replace_instruction(&call, result);
  return {};
}

Status replace_intrinsic(const Unit& unit, llvm::CallInst& call, const llvm::Function& callee) {
  const llvm::StringRef name = callee.getName();
  const id::ID intrinsic = callee.getIntrinsicID();
  if (intrinsic == id::not_intrinsic) return replace_unknown_intrinsic(unit, call, name);
  if (callee.isTargetIntrinsic() && !name.starts_with("llvm.nvvm."))
    return error_at(unit, call, cat(quote(name), " is an intrinsic of another processor"));
  llvm::IRBuilder<> builder(&call);
  llvm::Type* type = call.getType();
  if (intrinsic == id::nvvm_sqrt_f && unit.arithmetic.approximate_sqrt) {
    call.setCalledFunction(id::getOrInsertDeclaration(unit.module.get(), unit.arithmetic.flush_subnormals
                                                                             ? id::nvvm_sqrt_approx_ftz_f
                                                                             : id::nvvm_sqrt_approx_f));
  } else if (intrinsic == id::nvvm_texsurf_handle) {
    Value* variable = call.getArgOperand(1);
    replace_instruction(
        &call, builder.CreateIntrinsic(id::nvvm_texsurf_handle_internal, {variable->getType()}, {variable}));
  } else if (llvm::is_contained(libdevice_intrinsics, intrinsic)) {
    if (!type->isFloatTy() && !type->isDoubleTy())
      return error_at(unit, call, cat("kirc has ", quote(name), " only for float and double"));
    const std::string function =
        cat("__nv_", id::getBaseName(intrinsic).rsplit('.').second.str(), type->isFloatTy() ? "f" : "");
    replace_instruction(&call, call_named(builder, function, type, llvm::SmallVector<Value*>(call.args())));
  }
  return {};
}

}  // namespace

std::optional<unsigned> mode_operand(llvm::StringRef name) {
  const auto* family = std::ranges::find(families, std::string_view(name), &Family::name);
  if (family == families.end()) return matrix_layout_operand(name);
  return family->mode_operand < 0 ? std::nullopt : std::optional<unsigned>(family->mode_operand);
}

Status replace_intrinsics(Unit& unit) {
  for (llvm::Function& callee : *unit.module) {
    if (!callee.isIntrinsic()) continue;
    for (llvm::CallInst* call : calls_to(&callee)) KIRC_CHECK(replace_intrinsic(unit, *call, callee));
  }
  for (llvm::Function& function : llvm::make_early_inc_range(*unit.module)) {
    if (function.isDeclaration() && function.use_empty()) function.eraseFromParent();
  }
  return {};
}

}  // namespace kirc::importing

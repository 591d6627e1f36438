// What only a GPU has becomes a read of the thread's state or a call of a hook.
#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SCCIterator.h>
#include <llvm/ADT/StringSwitch.h>

#include "compiler/backends/host/backend.h"
#include "compiler/emulation/emulate.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/text.h"

namespace kirc::host {
namespace {

// `name` is without "llvm.nvvm.".
Operation warp_operation_named(llvm::StringRef name) {
  return llvm::StringSwitch<Operation>(name)
      .Case("bar.warp.sync", Operation::SyncWarp)
      .Case("activemask", Operation::ActiveMask)
      .Cases({"shfl.sync.idx.i32", "shfl.sync.idx.f32"}, Operation::ShuffleIndex)
      .Cases({"shfl.sync.up.i32", "shfl.sync.up.f32"}, Operation::ShuffleUp)
      .Cases({"shfl.sync.down.i32", "shfl.sync.down.f32"}, Operation::ShuffleDown)
      .Cases({"shfl.sync.bfly.i32", "shfl.sync.bfly.f32"}, Operation::ShuffleXor)
      .Case("vote.ballot.sync", Operation::Ballot)
      .Case("vote.all.sync", Operation::VoteAll)
      .Case("vote.any.sync", Operation::VoteAny)
      .Case("vote.uni.sync", Operation::VoteSame)
      .StartsWith("match.any.sync.", Operation::MatchAny)
      .StartsWith("match.all.sync.", Operation::MatchAll)
      .StartsWith("ldmatrix.sync.aligned.m8n8.x4.b16", Operation::LoadMatrix)
      .StartsWith("ldmatrix.sync.aligned.m8n8.x4.trans.b16", Operation::LoadMatrixTransposed)
      .Case("mma.m16n8k8.row.col.f32.f32", Operation::MmaK8)
      .Case("mma.m16n8k16.row.col.f32.f32", Operation::MmaF16)
      .Case("mma.m16n8k16.row.col.bf16", Operation::MmaBf16)
      .Default(Operation::None);
}

template <class Access>
Access* unguarded(Access* access) {
  access->setNoSanitizeMetadata();
  return access;
}

// A block in a loop has no later returns: a thread may take one in a round before the others get there.
auto find_later_returns(llvm::Module& module,
                        const std::vector<std::pair<llvm::BasicBlock*, SiteId>>& returns) {
  llvm::DenseMap<const llvm::BasicBlock*, std::vector<SiteId>> later;
  for (const auto& [end, site] : returns) {
    for (const llvm::BasicBlock* block : llvm::inverse_depth_first(end)) later[block].push_back(site);
  }
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    for (auto group = llvm::scc_begin(&function); !group.isAtEnd(); ++group) {
      if (!group.hasCycle()) continue;
      for (const llvm::BasicBlock* block : *group) later.erase(block);
    }
  }
  return later;
}

}  // namespace

SiteId Backend::add_meeting_site(llvm::CallInst& call, Operation operation) {
  const SiteId site = add_site(call, operation);
  if (!return_sites_.empty()) later_returns_ = find_later_returns(module_, std::exchange(return_sites_, {}));
  program_->sites[site].later_returns = later_returns_.lookup(call.getParent());
  return site;
}

llvm::Value* Backend::read_register(Builder& builder, llvm::StringRef name) {
  const auto word = [&](size_t offset) { return load_state(builder, builder.getInt32Ty(), offset); };
  if (name == "laneid") return word(offsetof(ThreadState, lane));
  if (name == "warpsize") return builder.getInt32(warp_size);
  if (name == "dynamic_smem_size") return word(offsetof(ThreadState, dynamic_shared_bytes));
  if (name == "lanemask.lt")
    return builder.CreateNot(builder.CreateShl(builder.getInt32(-1), word(offsetof(ThreadState, lane))));
  const auto [group, axis] = name.split('.');
  const std::optional<size_t> offset = llvm::StringSwitch<std::optional<size_t>>(group)
                                           .Case("tid", offsetof(ThreadState, tid))
                                           .Case("ctaid", offsetof(ThreadState, ctaid))
                                           .Case("ntid", offsetof(ThreadState, ntid))
                                           .Case("nctaid", offsetof(ThreadState, nctaid))
                                           .Default(std::nullopt);
  return offset && axis >= "x" && axis <= "z" ? word(*offset + (sizeof(uint32_t) * (axis[0] - 'x')))
                                              : nullptr;
}

llvm::Value* Backend::barrier(Builder& builder, llvm::CallInst& call, llvm::StringRef name) {
  const SiteId site = add_meeting_site(
      call, name == llvm::StringRef(ir::grid_sync) ? Operation::GridSync : Operation::Barrier);
  Value* predicate = name.contains(".red.") ? builder.CreateZExt(call.getArgOperand(1), builder.getInt32Ty())
                                            : builder.getInt32(0);
  Value* counts = call_hook(builder, "barrier", builder.getInt32Ty(), {builder.getInt32(site), predicate});
  if (!name.contains(".red.")) return counts;
  Value* held = builder.CreateAnd(counts, 0xFFFF);
  if (name.contains(".and.")) return builder.CreateICmpEQ(held, builder.CreateLShr(counts, 16));
  return name.contains(".or.") ? builder.CreateIsNotNull(held) : held;
}

// The operands after the mask go into the lane's words in order, and the results come back the same way.
llvm::Value* Backend::warp_operation(Builder& builder, llvm::CallInst& call, Operation operation) {
  llvm::Function& function = *call.getFunction();
  llvm::AllocaInst*& words = warp_words_[&function];
  if (words == nullptr) {
    words = new llvm::AllocaInst(llvm::ArrayType::get(builder.getInt8Ty(), sizeof(WarpWords)), 0, nullptr,
                                 llvm::Align(4), "", function.getEntryBlock().begin());
  }
  const bool has_mask = operation != Operation::ActiveMask && operation < Operation::LoadMatrix;
  uint64_t offset = 0;
  const auto next_word = [&](llvm::Type* type) {
    return builder.CreatePtrAdd(
        words, builder.getInt64(std::exchange(offset, offset + (type->getPrimitiveSizeInBits() / 8))));
  };
  for (Value* operand : llvm::drop_begin(call.args(), has_mask ? 1 : 0)) {
    if (operand->getType()->isPointerTy()) {  // ldmatrix: each lane brings a row of 16 bytes
      operand = builder.CreateAlignedLoad(llvm::FixedVectorType::get(builder.getInt32Ty(), 4), operand,
                                          llvm::Align(16));
    }
    const bool is_match = operation == Operation::MatchAny || operation == Operation::MatchAll;
    if (is_match || operand->getType()->isIntegerTy(1))
      operand = builder.CreateZExt(operand, builder.getInt64Ty());
    unguarded(builder.CreateAlignedStore(operand, next_word(operand->getType()), llvm::Align(4)));
  }
  Value* done = call_hook(builder, "warp", builder.getVoidTy(),
                          {builder.getInt32(add_meeting_site(call, operation)),
                           has_mask ? call.getArgOperand(0) : builder.getInt32(-1), words});
  llvm::Type* type = call.getType();
  if (type->isVoidTy()) return done;
  offset = 0;
  llvm::SmallVector<Value*> results;
  for (llvm::Type* member : type->isStructTy() ? type->subtypes() : llvm::ArrayRef(type)) {
    Value* word = unguarded(builder.CreateLoad(builder.getInt32Ty(), next_word(builder.getInt32Ty())));
    results.push_back(builder.CreateTruncOrBitCast(word, member));
  }
  return pack_values(builder, results);
}

// False when the CPU device has no such operation.
bool Backend::replace_call(llvm::CallInst& call) {
  Builder builder(&call);
  llvm::StringRef name = call.getCalledOperand()->getName();
  const bool is_nvvm = name.consume_front("llvm.nvvm.");
  llvm::SmallVector<Value*> arguments(call.args());
  const auto hook = [&](std::string_view which) {
    return call_hook(builder, which, builder.getVoidTy(), arguments);
  };
  const auto put_site_first = [&](Operation operation) {
    arguments.insert(arguments.begin(), builder.getInt32(add_site(call, operation)));
  };
  Value* result = nullptr;

  if (name == "llvm.assume" || name.starts_with("llvm.lifetime.") ||
      name.starts_with("llvm.experimental.noalias") ||
      (is_nvvm &&
       (name == "nanosleep" || name.starts_with("cp.async.commit") || name.starts_with("cp.async.wait")))) {
    result = &call;
  } else if (name == "vprintf") {
    has_unknown_access_ = true;  // the hook looks its operands up among the arrays
    put_site_first(Operation::None);
    hook("print");
    result = builder.getInt32(0);
  } else if (name == llvm::StringRef(ir::fail)) {
    put_site_first(Operation::None);
    result = hook("fail");
  } else if (name == llvm::StringRef(ir::declare_local)) {
    result = hook("reset_local");
  } else if (name == llvm::StringRef(ir::end_of_kernel) || name == llvm::StringRef(return_marker)) {
    if (arguments.empty()) put_site_first(Operation::LastLine);
    result = hook("leave_kernel");
  } else if (name == llvm::StringRef(ir::grid_sync) ||
             (is_nvvm && name.starts_with("barrier.cta.") && name.ends_with(".all"))) {
    result = barrier(builder, call, name);
  } else if (!is_nvvm && !call.isInlineAsm()) {
    result = emulate_arithmetic(builder, call);
    if (result == nullptr) return true;
  } else if (name.consume_front("read.ptx.sreg.")) {
    result = read_register(builder, name);
  } else if (name.starts_with("membar.")) {
    put_site_first(name == "membar.cta" ? Operation::FenceBlock : Operation::FenceDevice);
    result = hook("fence");
  } else if (name == "isspacep.shared") {
    Value* shared = load_state(builder, builder.getInt64Ty(), offsetof(ThreadState, shared));
    Value* size = builder.CreateAdd(read_register(builder, "dynamic_smem_size"),
                                    builder.getInt32(program_->static_shared_bytes));
    Value* offset = builder.CreateSub(builder.CreatePtrToInt(arguments[0], builder.getInt64Ty()), shared);
    result = builder.CreateICmpULT(offset, builder.CreateZExt(size, builder.getInt64Ty()));
  } else if (unsigned bytes = 0;
             name.starts_with("cp.async.c") && !name.rsplit('.').second.getAsInteger(10, bytes)) {
    Value* data = builder.CreateAlignedLoad(llvm::FixedVectorType::get(builder.getInt32Ty(), bytes / 4),
                                            arguments[1], llvm::Align(bytes));
    result = builder.CreateAlignedStore(data, arguments[0], llvm::Align(bytes));
  } else if (const Operation operation = warp_operation_named(name); operation != Operation::None) {
    result = warp_operation(builder, call, operation);
  } else {
    result = emulate_arithmetic(builder, call);
  }
  if (result != nullptr) replace_instruction(&call, result);
  return result != nullptr;
}

Status Backend::replace_gpu_operations() {
  for (llvm::CallInst* marker : calls_to(module_.getFunction(return_marker))) {
    return_sites_.emplace_back(marker->getParent(),
                               llvm::cast<llvm::ConstantInt>(marker->getArgOperand(0))->getZExtValue());
  }
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(module_)) {
    if (replace_call(*call)) continue;
    const std::string message = cat("the CPU device cannot run ", quote(to_text(*call)));
    return Error(ErrorKind::Input,
                 std::vector{unit_.sources.diagnostic(Severity::Error, position_of(*call), message)});
  }
  return {};
}

}  // namespace kirc::host

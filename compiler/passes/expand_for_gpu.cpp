#include <llvm/AsmParser/Parser.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/SourceMgr.h>

#include "compiler/passes/passes.h"
#include "compiler/support/failure.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

// %Record is FailureRecord. `place` holds the file's name and then the text.
constexpr std::string_view report_failure = R"(
%Record = type { i32, i32, i32, [3 x i32], [3 x i32], i64, i64, [4000 x i8] }
@__kirc_failure_record = addrspace(1) global i64 0, align 8
@__kirc_failure_claimed = addrspace(1) global i32 0, align 4
declare void @__assertfail(ptr, ptr, i32, ptr, i64)

define void @report$failure(i32 %kind, ptr %place, i32 %text_start, i32 %size, i32 %line, i32 %column,
                            i64 %value, i64 %limit, i32 %must_trap) noinline noreturn nounwind cold {
  %address = load volatile i64, ptr addrspace(1) @__kirc_failure_record
  %unwatched = icmp eq i64 %address, 0
  br i1 %unwatched, label %assert, label %claim
assert:
  %text = getelementptr i8, ptr %place, i32 %text_start
  %nothing = getelementptr i8, ptr %text, i32 -1
  call void @__assertfail(ptr %text, ptr %place, i32 %line, ptr %nothing, i64 1)
  br label %leave
claim:
  %claimed = atomicrmw xchg ptr addrspace(1) @__kirc_failure_claimed, i32 1 syncscope("device") monotonic
  %first = icmp eq i32 %claimed, 0
  %record = inttoptr i64 %address to ptr
  br i1 %first, label %copy, label %leave
copy:
  %at = phi i32 [0, %claim], [%next, %copy]
  %from = getelementptr i8, ptr %place, i32 %at
  %to = getelementptr %Record, ptr %record, i32 0, i32 7, i32 %at
  %byte = load i8, ptr %from
  store volatile i8 %byte, ptr %to
  %next = add i32 %at, 1
  %more = icmp ult i32 %next, %size
  br i1 %more, label %copy, label %fill
fill:
  %tx = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %ty = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %tz = call i32 @llvm.nvvm.read.ptx.sreg.tid.z()
  %bx = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %by = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  %bz = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.z()
  call void asm sideeffect "st.v4.b32 [$0], {$1, $2, $3, $4}; st.v4.b32 [$0+16], {$5, $6, $7, $8}; st.b32 [$0+32], $9; st.b64 [$0+40], $10; st.b64 [$0+48], $11;",
      "l,r,r,r,r,r,r,r,r,r,l,l,~{memory}"(ptr %record, i32 %kind, i32 %line, i32 %column, i32 %tx, i32 %ty, i32 %tz,
                                         i32 %bx, i32 %by, i32 %bz, i64 %value, i64 %limit)
  call void @llvm.nvvm.membar.sys()
  %traps = icmp ne i32 %must_trap, 0
  br i1 %traps, label %trap, label %leave
trap:
  call void asm sideeffect "trap;", "~{memory}"()
  br label %leave
leave:
  call void asm sideeffect "exit;", "~{memory}"()
  unreachable
}
)";
static_assert(offsetof(FailureRecord, value) == 40 && offsetof(FailureRecord, text) == 56 &&
              sizeof(FailureRecord::text) == 4000);

// A cooperative launch leaves the address of a counter's page in two registers. The blocks add 2^31 between
// them, so the top bit flips when the last arrives and the rest is as it was.
constexpr std::string_view wait_for_grid = R"(
define void @wait$grid() convergent nounwind alwaysinline {
  %high = call i32 @llvm.nvvm.read.ptx.sreg.envreg1()
  %low = call i32 @llvm.nvvm.read.ptx.sreg.envreg2()
  %page = call i64 asm "mov.b64 $0, {$1, $2};", "=l,r,r"(i32 %low, i32 %high)
  %cooperative = icmp ne i64 %page, 0
  br i1 %cooperative, label %gather, label %trap
trap:
  call void asm sideeffect "trap;", "~{memory}"()
  br label %gather
gather:
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %tx = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %ty = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %tz = call i32 @llvm.nvvm.read.ptx.sreg.tid.z()
  %txy = or i32 %tx, %ty
  %txyz = or i32 %txy, %tz
  %leader = icmp eq i32 %txyz, 0
  br i1 %leader, label %arrive, label %done
arrive:
  %bx = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %by = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  %bz = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.z()
  %nx = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  %ny = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.y()
  %nz = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.z()
  %bxy = or i32 %bx, %by
  %bxyz = or i32 %bxy, %bz
  %first_block = icmp eq i32 %bxyz, 0
  %nxy = mul i32 %nx, %ny
  %blocks = mul i32 %nxy, %nz
  %rest = sub i32 -2147483647, %blocks
  %share = select i1 %first_block, i32 %rest, i32 1
  %address = add i64 %page, 4
  %counter = inttoptr i64 %address to ptr
  call void @llvm.nvvm.membar.gl()
  %before = atomicrmw add ptr %counter, i32 %share syncscope("device") monotonic
  br label %poll
poll:
  %now = load volatile i32, ptr %counter
  %changes = xor i32 %now, %before
  %flipped = icmp slt i32 %changes, 0
  br i1 %flipped, label %acquire, label %poll
acquire:
  call void @llvm.nvvm.membar.gl()
  br label %done
done:
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}
)";

llvm::Function* add_helper(llvm::Module& module, std::string_view text, std::string_view name) {
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> helper = llvm::parseAssemblyString(text, problem, module.getContext());
  if (helper == nullptr) llvm::reportFatalInternalError(problem.getMessage());
  helper->setTargetTriple(module.getTargetTriple());
  helper->setDataLayout(module.getDataLayout());
  llvm::Linker::linkModules(module, std::move(helper));
  llvm::Function* function = module.getFunction(name);
  function->setLinkage(llvm::Function::InternalLinkage);
  return function;
}

// Whether a thread may be waiting for another, and so would hang if that one just left.
bool may_wait(llvm::Instruction& instruction) {
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
    return call->isInlineAsm() || call->getCalledOperand()->getName() == llvm::StringRef(ir::grid_sync);
  }
  return (instruction.isAtomic() || instruction.isVolatile()) && !instruction.use_empty();
}

void expand_failures(llvm::Module& module) {
  llvm::Function* fail = module.getFunction(ir::fail);
  if (fail == nullptr) return;
  const bool must_trap = !functions_reaching(module, may_wait).empty();
  llvm::Function* report = add_helper(module, report_failure, ir::report_failure);
  llvm::StringMap<llvm::Constant*> places;
  constexpr size_t longest = (sizeof(FailureRecord::text) / 2) - 1;
  for (llvm::CallInst* call : calls_to(fail)) {
    const Position position = position_of(*call);
    const std::string_view file = position.file.substr(0, longest);
    const std::string text = cat(file, '\0', string_at(call->getArgOperand(1)).substr(0, longest));
    llvm::Constant*& place = places[text];
    if (place == nullptr) place = define_string(module, text);
    llvm::IRBuilder<> builder(call);
    builder.CreateCall(report, {call->getArgOperand(0), place, builder.getInt32(file.size() + 1),
                                builder.getInt32(text.size() + 1), builder.getInt32(position.line),
                                builder.getInt32(position.column), call->getArgOperand(2),
                                call->getArgOperand(3), builder.getInt32(must_trap ? 1 : 0)});
    call->eraseFromParent();
  }
  fail->eraseFromParent();
}

void expand_grid_sync(llvm::Module& module) {
  llvm::Function* grid_sync = module.getFunction(ir::grid_sync);
  if (grid_sync == nullptr) return;
  grid_sync->replaceAllUsesWith(add_helper(module, wait_for_grid, "wait$grid"));
  grid_sync->eraseFromParent();
}

void expand_cache_hint(llvm::Instruction* access, llvm::StringRef hint) {
  llvm::IRBuilder<> builder(access);
  llvm::Type* type = llvm::getLoadStoreType(access);
  llvm::Value* address =
      builder.CreateAddrSpaceCast(llvm::getLoadStorePointerOperand(access), builder.getPtrTy(ir::Global));
  const bool is_pair = type->isVectorTy();
  const std::string form =
      cat(".global.", hint.str(), is_pair ? ".v2" : "", ".b", type->getScalarSizeInBits());
  llvm::Type* word =
      builder.getIntNTy(std::max(type->getScalarSizeInBits(), 16U));  // there are no 8-bit registers
  if (auto* store = llvm::dyn_cast<llvm::StoreInst>(access)) {
    llvm::Value* value = store->getValueOperand();
    llvm::SmallVector<llvm::Value*> operands{address};
    for (uint32_t at = 0; is_pair && at < 2; ++at)
      operands.push_back(builder.CreateExtractElement(value, builder.getInt32(at)));
    if (!is_pair) operands.push_back(builder.CreateZExt(value, word));
    call_inline_ptx(builder, cat("st", form, " [$0], ", is_pair ? "{$1, $2};" : "$1;"), builder.getVoidTy(),
                    operands, AsmEffects::Memory);
    return replace_instruction(access, nullptr);
  }
  llvm::Value* loaded =
      call_inline_ptx(builder, cat("ld", form, is_pair ? " {$0, $1}, [$2];" : " $0, [$1];"),
                      is_pair ? llvm::StructType::get(word, word) : word, {address}, AsmEffects::Memory);
  if (!is_pair) return replace_instruction(access, builder.CreateTrunc(loaded, type));
  llvm::Value* pair = llvm::UndefValue::get(type);
  for (uint32_t at = 0; at < 2; ++at)
    pair = builder.CreateInsertElement(pair, builder.CreateExtractValue(loaded, at), builder.getInt32(at));
  replace_instruction(access, pair);
}

}  // namespace

void expand_for_gpu(llvm::Module& module) {
  expand_failures(module);
  expand_grid_sync(module);
  const unsigned cache_hint = module.getContext().getMDKindID(ir::cache_hint_metadata);
  for (llvm::Instruction* instruction : instructions_of(module)) {
    if (const llvm::MDNode* hint = instruction->getMetadata(cache_hint)) {
      expand_cache_hint(instruction, llvm::cast<llvm::MDString>(hint->getOperand(0))->getString());
    }
  }
}

}  // namespace kirc

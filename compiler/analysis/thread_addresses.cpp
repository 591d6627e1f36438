#include "compiler/analysis/thread_addresses.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownBits.h>

#include <numeric>

namespace kirc {
namespace {

namespace id = llvm::Intrinsic;
using namespace llvm::PatternMatch;
using llvm::Instruction;
using llvm::Value;

uint32_t low_bits(const llvm::APInt& value) { return value.sextOrTrunc(32).getZExtValue(); }

bool has_low_bits(const Value* value) {
  return value->getType()->isIntegerTy(32) || value->getType()->isIntegerTy(64);
}

bool is_arithmetic(const Value* value) {
  return llvm::isa<llvm::BinaryOperator, llvm::CastInst, llvm::ICmpInst, llvm::SelectInst, llvm::FreezeInst,
                   llvm::MinMaxIntrinsic>(value);
}

auto inputs_of(auto& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  return llvm::drop_end(instruction.operands(), call != nullptr ? 1 : 0);
}

ThreadSum plus(ThreadSum sum, const ThreadSum& term, uint32_t factor) {
  for (auto [own, more] : llvm::zip_equal(sum.own, term.own)) own += factor * more;
  for (const auto& [unknown, times] : term.factors) sum.factors[unknown] += factor * times;
  return sum;
}

// What the unknowns of one sum less those of another come to: a multiple of `step` between the bounds.
struct Spread {
  int64_t least = 0;
  int64_t most = 0;
  int64_t step = 0;
  bool is_bounded = true;

  void add(const Unknown& unknown, uint32_t low_factor) {
    const int64_t factor = static_cast<int32_t>(low_factor);
    if (factor == 0) return;
    step = std::gcd(step, factor);
    is_bounded &= !unknown.range.isEmptySet() && unknown.range.getMinSignedBits() <= 31;
    if (!is_bounded) return;
    const std::array ends{factor * unknown.range.getSignedMin().getSExtValue(),
                          factor * unknown.range.getSignedMax().getSExtValue()};
    least += std::ranges::min(ends);
    most += std::ranges::max(ends);
    is_bounded = least > -no_wrap && most < no_wrap;
  }

  // With two offsets of a quarter of this, a distance stays below 2^32.
  static constexpr int64_t no_wrap = int64_t{1} << 31;
};

Spread spread_between(const ThreadSum& a, const ThreadSum& b) {
  Spread spread;
  for (const auto& [unknown, factor] : a.factors)
    spread.add(*unknown, factor - (unknown->is_common ? b.factors.lookup(unknown) : 0));
  for (const auto& [unknown, factor] : b.factors) {
    if (!unknown->is_common || !a.factors.contains(unknown)) spread.add(*unknown, -factor);
  }
  return spread;
}

}  // namespace

bool may_overlap(const ThreadAccess& a, const ThreadAccess& b) {
  constexpr int64_t most_bytes = 256;
  if (a.bytes == 0 || b.bytes == 0 || a.bytes + b.bytes > most_bytes) return true;
  Spread spread = spread_between(a.offset, b.offset);
  const auto offset_of = [origin = a.offset.own[0]](const ThreadAccess& access, unsigned thread) -> int64_t {
    return static_cast<int32_t>(access.offset.own[thread] - origin);
  };
  for (const ThreadAccess* access : {&a, &b}) {
    for (const unsigned thread : access->threads->set_bits())
      spread.is_bounded &= std::abs(offset_of(*access, thread)) < Spread::no_wrap / 4;
  }
  // What may wrap tells only its remainder by a power of two.
  if (!spread.is_bounded) spread = {INT64_MIN / 2, INT64_MAX / 2, std::gcd(spread.step, int64_t{1} << 32)};
  const auto remainder = [&](int64_t offset) {
    return spread.step == 0 ? 0 : ((offset % spread.step) + spread.step) % spread.step;
  };

  std::vector<std::tuple<int64_t, int64_t, unsigned>> starts;  // of b
  for (const unsigned thread : b.threads->set_bits())
    starts.emplace_back(remainder(offset_of(b, thread)), offset_of(b, thread), thread);
  std::ranges::sort(starts);
  for (const unsigned thread : a.threads->set_bits()) {
    for (int64_t start = offset_of(a, thread) - b.bytes + 1; start < offset_of(a, thread) + a.bytes;
         ++start) {
      const auto first =
          std::ranges::lower_bound(starts, std::tuple(remainder(start), start + spread.least, 0U));
      const auto end =
          std::ranges::upper_bound(starts, std::tuple(remainder(start), start + spread.most, ~0U));
      if (std::any_of(first, end, [&](const auto& other) { return std::get<2>(other) != thread; }))
        return true;
    }
  }
  return false;
}

ThreadAddresses::ThreadAddresses(llvm::Function& kernel, const std::optional<Dim3>& block)
    : block_(block.value_or(Dim3{int64_t{2} * warp_lanes})),
      is_block_known_(block.has_value()),
      dominators_(kernel),
      loops_(dominators_),
      ranges_(kernel, dominators_, loops_) {}

ThreadAccess ThreadAddresses::locate(const Access& access) {
  Value* pointer = access.pointer;
  ThreadSum offset = number(0);
  for (;;) {
    if (auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastOperator>(pointer)) {
      pointer = cast->getPointerOperand();
      continue;
    }
    auto* step = llvm::dyn_cast<llvm::GEPOperator>(pointer);
    if (step == nullptr) break;
    const unsigned width = layout().getIndexSizeInBits(step->getPointerAddressSpace());
    llvm::SmallMapVector<Value*, llvm::APInt, 4> indices;
    llvm::APInt constant(width, 0);
    if (!step->collectOffset(layout(), width, indices, constant)) break;
    offset = plus(std::move(offset), number(low_bits(constant)), 1);
    for (const auto& [index, size] : indices) offset = plus(std::move(offset), sum_of(index), low_bits(size));
    pointer = step->getPointerOperand();
  }
  const bool is_from_start = llvm::isa<llvm::Argument, llvm::GlobalVariable>(pointer);
  if (!is_from_start) offset.factors[&unknowns_[pointer]] = 1;
  return {std::move(offset), access.bytes, &threads_in(access.instruction->getParent())};
}

const llvm::BitVector& ThreadAddresses::threads_in(llvm::BasicBlock* block) {
  if (const auto known = threads_.find(block); known != threads_.end()) return known->second;
  const llvm::DomTreeNode* node = dominators_.getNode(block);
  if (node == nullptr || node->getIDom() == nullptr)
    return threads_[block] = llvm::BitVector(block_.count(), node != nullptr);
  llvm::BitVector threads = threads_in(node->getIDom()->getBlock());
  llvm::BasicBlock* before = block->getSinglePredecessor();
  Instruction* entrance = before != nullptr ? before->getTerminator() : nullptr;
  if (auto* branch = llvm::dyn_cast_or_null<llvm::BranchInst>(entrance);
      branch != nullptr && branch->isConditional()) {
    keep_where(branch->getCondition(), branch->getSuccessor(0) == block, threads);
  } else if (auto* choice = llvm::dyn_cast_or_null<llvm::SwitchInst>(entrance)) {
    for (const auto& [thread, value] : llvm::enumerate(constants_of(choice->getCondition()))) {
      if (choice->findCaseValue(llvm::cast<llvm::ConstantInt>(value))->getCaseSuccessor() != block)
        threads.reset(thread);
    }
  }
  if (threads.none() && !is_block_known_) threads.set();  // it is for later warps
  return threads_[block] = std::move(threads);
}

void ThreadAddresses::keep_where(Value* condition, bool holds, llvm::BitVector& threads) {
  const Constants& values = constants_of(condition);
  for (const auto& [thread, value] : llvm::enumerate(values)) {
    if (value->isOneValue() != holds) threads.reset(thread);
  }
  Value* left = nullptr;
  Value* right = nullptr;
  if (values.empty() && (holds ? match(condition, m_LogicalAnd(m_Value(left), m_Value(right)))
                               : match(condition, m_LogicalOr(m_Value(left), m_Value(right))))) {
    keep_where(left, holds, threads);
    keep_where(right, holds, threads);
  }
}

const ThreadAddresses::Constants& ThreadAddresses::constants_of(Value* value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new && value->getType()->isIntegerTy()) entry->second = evaluate(value);
  return entry->second;
}

ThreadAddresses::Constants ThreadAddresses::evaluate(Value* value) {
  Constants values;
  if (auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value)) values.assign(block_.count(), constant);
  const auto count_along = [&](int64_t step, int64_t extent) {
    for (int64_t thread = 0; thread < block_.count(); ++thread)
      values.push_back(llvm::ConstantInt::get(value->getType(), thread / step % extent));
  };
  if (match(value, m_Intrinsic<id::nvvm_read_ptx_sreg_tid_x>())) count_along(1, block_.x);
  if (match(value, m_Intrinsic<id::nvvm_read_ptx_sreg_laneid>())) count_along(1, warp_lanes);
  if (match(value, m_Intrinsic<id::nvvm_read_ptx_sreg_warpsize>()))
    values.assign(block_.count(), llvm::ConstantInt::get(value->getType(), warp_lanes));
  if (is_block_known_) {
    if (match(value, m_Intrinsic<id::nvvm_read_ptx_sreg_tid_y>())) count_along(block_.x, block_.y);
    if (match(value, m_Intrinsic<id::nvvm_read_ptx_sreg_tid_z>())) count_along(block_.x * block_.y, block_.z);
  }
  if (!is_arithmetic(value)) return values;

  auto& instruction = llvm::cast<Instruction>(*value);
  llvm::SmallVector<const Constants*> inputs;
  for (Value* input : inputs_of(instruction)) {
    if (inputs.emplace_back(&constants_of(input))->empty()) return {};
  }
  for (int64_t thread = 0; thread < block_.count(); ++thread) {
    llvm::SmallVector<llvm::Constant*> operands;
    for (const Constants* input : inputs) operands.push_back((*input)[thread]);
    if (auto* call = llvm::dyn_cast<llvm::CallBase>(value)) operands.push_back(call->getCalledFunction());
    values.push_back(llvm::ConstantFoldInstOperands(&instruction, operands, layout()));
    if (!llvm::isa_and_nonnull<llvm::ConstantInt>(values.back())) return {};
  }
  return values;
}

const ThreadSum& ThreadAddresses::sum_of(Value* value) {
  if (const auto known = sums_.find(value); known != sums_.end()) return known->second;
  ThreadSum sum = number(0);
  if (const Constants& values = constants_of(value); !values.empty()) {
    for (auto [own, constant] : llvm::zip_equal(sum.own, values))
      own = low_bits(constant->getUniqueInteger());
    return sums_[value] = std::move(sum);
  }
  if (auto* instruction = llvm::dyn_cast<Instruction>(value); instruction != nullptr && has_low_bits(value)) {
    if (std::optional<ThreadSum> parts = decompose(*instruction)) return sums_[value] = *std::move(parts);
  }
  const Origin origin = origin_of(value);
  Unknown& unknown = unknowns_[value] = {
      .is_common = origin == Origin::Launch,
      .may_count_lanes = origin == Origin::ThreadIndex && !match(value, m_Mul(m_Value(), m_Value()))};
  unsigned zeros = 0;  // at its low end, which go into its factor
  if (has_low_bits(value)) {
    zeros = std::min(llvm::computeKnownBits(value, layout()).countMinTrailingZeros(), 30U);
    unknown.range = ranges_.of(value).sextOrTrunc(64).ashr(llvm::APInt(64, zeros));
  }
  sum.factors[&unknown] = uint32_t{1} << zeros;
  return sums_[value] = std::move(sum);
}

std::optional<ThreadSum> ThreadAddresses::decompose(Instruction& instruction) {
  Value* left = nullptr;
  Value* right = nullptr;
  const llvm::APInt* constant = nullptr;
  if (match(&instruction, m_AddLike(m_Value(left), m_Value(right))))
    return plus(sum_of(left), sum_of(right), 1);
  if (match(&instruction, m_Sub(m_Value(left), m_Value(right))))
    return plus(sum_of(left), sum_of(right), UINT32_MAX);
  if (match(&instruction, m_Mul(m_Value(left), m_APInt(constant))))
    return plus(number(0), sum_of(left), low_bits(*constant));
  if (match(&instruction, m_Shl(m_Value(left), m_APInt(constant))) && constant->ult(32))
    return plus(number(0), sum_of(left), uint32_t{1} << constant->getZExtValue());
  if (llvm::isa<llvm::ZExtInst, llvm::SExtInst, llvm::TruncInst, llvm::FreezeInst>(instruction) &&
      has_low_bits(instruction.getOperand(0)))
    return sum_of(instruction.getOperand(0));
  auto* counter = llvm::dyn_cast<llvm::PHINode>(&instruction);
  return counter != nullptr ? decompose_counter(*counter) : std::nullopt;
}

// Its start, and a step for each round.
std::optional<ThreadSum> ThreadAddresses::decompose_counter(llvm::PHINode& counter) {
  const llvm::Loop* loop = loops_.getLoopFor(counter.getParent());
  llvm::BasicBlock* before = nullptr;
  llvm::BasicBlock* latch = nullptr;
  const llvm::APInt* step = nullptr;
  if (loop == nullptr || loop->getHeader() != counter.getParent() ||
      !loop->getIncomingAndBackEdge(before, latch) ||
      !match(counter.getIncomingValueForBlock(latch), m_AddLike(m_Specific(&counter), m_APInt(step))))
    return std::nullopt;
  // Without wrapping, the counter has moved by a multiple of the step, and no further than its range allows.
  Unknown& steps = unknowns_[&counter];
  const llvm::ConstantRange range = ranges_.of(&counter);
  if (step->isSignedIntN(31) && !step->isZero() && !range.isEmptySet() && range.getMinSignedBits() <= 31) {
    const int64_t reach = range.getSignedMax().getSExtValue() - range.getSignedMin().getSExtValue();
    steps.range = {llvm::APInt(64, 0), llvm::APInt(64, (reach / std::abs(step->getSExtValue())) + 1)};
  }
  ThreadSum sum = sum_of(counter.getIncomingValueForBlock(before));
  sum.factors[&steps] = low_bits(*step);
  return sum;
}

ThreadSum ThreadAddresses::number(uint32_t value) const {
  return {.own = std::vector<uint32_t>(block_.count(), value)};
}

ThreadAddresses::Origin ThreadAddresses::origin_of(const Value* value) {
  if (llvm::isa<llvm::Argument, llvm::ConstantInt>(value)) return Origin::Launch;
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(value)) {
    const llvm::StringRef name = call->getCalledFunction()->getName();
    if (name.contains(".tid.") || name.ends_with(".laneid")) return Origin::ThreadIndex;
    if (name.contains("ctaid.") || name.contains(".ntid.") || name.ends_with(".warpsize"))
      return Origin::Launch;
  }
  if (!is_arithmetic(value)) return Origin::Elsewhere;
  if (const auto known = origins_.find(value); known != origins_.end()) return known->second;
  Origin origin = Origin::Launch;
  for (const Value* input : inputs_of(llvm::cast<Instruction>(*value)))
    origin = std::max(origin, origin_of(input));
  return origins_[value] = origin;
}

}  // namespace kirc

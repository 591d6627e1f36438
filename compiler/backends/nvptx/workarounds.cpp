#include "compiler/backends/nvptx/workarounds.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/KnownBits.h>

#include "compiler/support/ir_helpers.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

using llvm::StringRef;

// LLVM names its registers %rs1, %r1 and %rd1.
int register_bits(StringRef name) { return name.starts_with("%rd") ? 64 : name.starts_with("%rs") ? 16 : 32; }

// The opcode and the first operand, if there is one.
std::pair<StringRef, StringRef> split_statement(StringRef statement) {
  const auto [opcode, operands] = llvm::getToken(statement, " \t\n{}");
  if (opcode.starts_with('@')) return split_statement(operands);
  return {opcode, llvm::getToken(operands, " \t,").first};
}

// Registers are numbered anew in each function, so the set may hold too many, which does no harm.
llvm::StringSet<> float_results(StringRef ptx) {
  llvm::StringSet<> registers;
  for (const StringRef line : llvm::split(ptx, '\n')) {
    for (const StringRef statement : llvm::split(line, ';')) {
      const auto [opcode, result] = split_statement(statement);
      if (result.starts_with("%r") &&
          (opcode.contains("f16") || opcode.contains(".f32") || opcode.contains(".f64")))
        registers.insert(result);
    }
  }
  return registers;
}

}  // namespace

void mask_wide_shift_counts(llvm::Module& module) {
  for (llvm::BinaryOperator* shift : instructions_of<llvm::BinaryOperator>(module)) {
    if (!shift->isLogicalShift()) continue;
    llvm::Value* count = shift->getOperand(1);
    const llvm::Value* original =
        llvm::isa<llvm::TruncInst>(count) ? llvm::cast<llvm::TruncInst>(count)->getOperand(0) : count;
    if (llvm::computeKnownBits(original, module.getDataLayout()).countMaxActiveBits() <= 32) continue;
    shift->setOperand(1, llvm::IRBuilder<>(shift).CreateAnd(
                             count, llvm::PowerOf2Ceil(count->getType()->getScalarSizeInBits()) - 1));
  }
}

void keep_nan_from_min(llvm::Module& module, bool constants_are_final) {
  for (llvm::IntrinsicInst* min : instructions_of<llvm::IntrinsicInst>(module)) {
    if (min->getIntrinsicID() != llvm::Intrinsic::minimumnum &&
        min->getIntrinsicID() != llvm::Intrinsic::minnum)
      continue;
    for (const unsigned side : {0, 1}) {
      llvm::Value* operand = min->getArgOperand(side);
      llvm::Value* other = min->getArgOperand(1 - side);
      const auto* known = llvm::dyn_cast<llvm::ConstantFP>(other);
      const bool may_be_one = known != nullptr ? known->isExactlyValue(1) : !constants_are_final;
      if (!may_be_one || llvm::isKnownNeverNaN(operand, llvm::SimplifyQuery(module.getDataLayout())))
        continue;
      llvm::IRBuilder<> builder(min);

      min->setArgOperand(side, builder.CreateSelect(builder.CreateFCmpUNO(operand, operand), other, operand));
    }
  }
}

std::string protect_narrow_stores(std::string_view ptx) {
  const llvm::StringSet<> floats = float_results(ptx);
  std::string result;
  for (const StringRef line : llvm::split(StringRef(ptx).rtrim('\n'), '\n')) {
    const StringRef opcode = split_statement(line).first;
    const auto [store, source] = line.rtrim(";").rsplit(' ');
    const int bits = register_bits(source);
    int stored = 0;
    if (opcode.starts_with("st.") && floats.contains(source) &&
        !opcode.rsplit('.').second.substr(1).getAsInteger(10, stored) && stored < bits) {
      result += cat("\t{ .reg .b", bits, " %bits; mov.b", bits, " %bits, ", source.str(), ";\n", store.str(),
                    " %bits; }\n");
    } else {
      result += cat(line.str(), '\n');
    }
  }
  return result;
}

std::string widen_short_negations(std::string ptx) {
  if (ptx.find("neg.s16") == std::string::npos && ptx.find("abs.s16") == std::string::npos) return ptx;
  std::string result;
  for (const StringRef line : llvm::split(StringRef(ptx).rtrim('\n'), '\n')) {
    const auto [opcode, operands] = llvm::getToken(line);
    const auto [to, from] = operands.split(';').first.split(',');
    if ((opcode == "neg.s16" || opcode == "abs.s16") && line.ends_with(';') && line.count(';') == 1) {
      result +=
          cat("\t{ .reg .b32 %wide; cvt.s32.s16 %wide, ", from.trim().str(), "; ", opcode.take_front(3).str(),
              ".s32 %wide, %wide; cvt.u16.u32 ", to.trim().str(), ", %wide; }\n");
    } else {
      result += cat(line.str(), '\n');
    }
  }
  return result;
}

std::string drop_debug_indices(std::string ptx) {
  for (size_t at = 0; (at = ptx.find("\n\t.section\t.debug_pub", at)) != std::string::npos;)
    ptx.erase(at, ptx.find('}', at) + 1 - at);
  return ptx;
}

std::string escape_quotes_in_paths(std::string ptx) {
  for (size_t at = 0; (at = ptx.find("\n\t.file\t", at)) != std::string::npos;) {
    for (++at; at + 1 < ptx.size() && ptx[at] != '\n'; ++at) {
      if (ptx[at] != '\\') continue;
      if (ptx[++at] == '"') ptx.replace(at, 1, "042");
    }
  }
  return ptx;
}

std::string keep_subnormal_halves(std::string_view ptx) {
  constexpr StringRef flush = ".ftz";
  std::string result;
  bool is_inline_ptx = false;
  for (const StringRef line : llvm::split(StringRef(ptx).rtrim('\n'), '\n')) {
    if (line.ends_with(" inline asm")) is_inline_ptx = line.contains("// begin");
    const StringRef opcode = split_statement(line).first;
    std::string text = line.str();
    if (!is_inline_ptx && opcode.contains("f16") && opcode.contains(flush) && !opcode.contains(".approx"))
      text.erase(text.find(flush), flush.size());
    result += text + '\n';
  }
  return result;
}

}  // namespace kirc

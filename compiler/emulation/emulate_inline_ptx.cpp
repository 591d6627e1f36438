#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/InlineAsm.h>

#include "compiler/emulation/emulate.h"
#include "compiler/support/text.h"

namespace kirc::host {
namespace {

using llvm::StringRef;
using llvm::Value;

class Translator {
 public:
  explicit Translator(llvm::IRBuilder<>& builder) : builder_(builder), carry_(builder.getFalse()) {}

  Value* run(llvm::CallInst& call) {
    llvm::Type* type = call.getType();
    const llvm::ArrayRef<llvm::Type*> results = type->isStructTy() ? type->subtypes() : llvm::ArrayRef(type);
    for (const auto& [at, result] : llvm::enumerate(results)) outputs_[cat('$', at)] = result;
    for (const llvm::Use& operand : call.args())
      registers_[cat('$', results.size() + operand.getOperandNo())] = operand;
    for (const StringRef statement :
         llvm::split(llvm::cast<llvm::InlineAsm>(call.getCalledOperand())->getAsmString(), ';')) {
      llvm::SmallVector<StringRef> words;
      llvm::SplitString(statement, words, " \t\n,{}");
      if (!words.empty() && words[0] != ".reg" && !translate(words[0], llvm::ArrayRef(words).drop_front()))
        return nullptr;
    }
    llvm::SmallVector<Value*> values;
    for (llvm::Type* result : results) values.push_back(read(cat('$', values.size()), result));
    return is_valid_ ? pack_values(builder_, values) : nullptr;
  }

 private:
  Value* read(StringRef word, llvm::Type* type) {
    if (Value* held = registers_.lookup(word);
        held != nullptr && llvm::CastInst::isBitCastable(held->getType(), type)) {
      return builder_.CreateBitCast(held, type);
    }
    if (uint64_t bits = 0; type->isFloatingPointTy() &&
                           word.consume_front_insensitive(type->isFloatTy() ? "0f" : "0d") &&
                           !word.getAsInteger(16, bits))
      return builder_.CreateBitCast(builder_.getIntN(type->getScalarSizeInBits(), bits), type);
    uint32_t number = 0;
    is_valid_ &= type->isIntegerTy() && !word.getAsInteger(0, number);
    return is_valid_ ? llvm::ConstantInt::get(type, number) : llvm::Constant::getNullValue(type);
  }

  // add, sub, mul and mad on unsigned words, with their carries.
  Value* carrying(StringRef name, llvm::ArrayRef<Value*> operands) {
    llvm::Type* word = builder_.getInt32Ty();
    const auto wide = [&](Value* value) { return builder_.CreateZExt(value, builder_.getInt64Ty()); };
    Value* result = wide(operands[0]);
    if (name.starts_with('m')) {
      result = builder_.CreateMul(result, wide(operands[1]));
      result =
          name.contains(".hi") ? builder_.CreateLShr(result, 32) : wide(builder_.CreateTrunc(result, word));
    }
    const auto opcode = name.starts_with("sub") ? llvm::Instruction::Sub : llvm::Instruction::Add;
    if (!name.starts_with("mul")) result = builder_.CreateBinOp(opcode, result, wide(operands.back()));
    if (name[3] == 'c') result = builder_.CreateBinOp(opcode, result, wide(carry_));
    if (name.contains(".cc")) carry_ = builder_.CreateIsNotNull(builder_.CreateLShr(result, 32));
    return builder_.CreateTrunc(result, word);
  }

  // `mov.b64 {low, high}, whole` or `mov.b64 whole, {low, high}`: the one whose sources hold values.
  void move_halves(llvm::ArrayRef<StringRef> words) {
    llvm::Type* word = builder_.getInt32Ty();
    llvm::Type* whole = builder_.getInt64Ty();
    if (const Value* last = registers_.lookup(words[2]);
        last != nullptr && last->getType()->getPrimitiveSizeInBits() == 64) {
      Value* bits = read(words[2], whole);
      registers_[words[0]] = builder_.CreateTrunc(bits, word);
      registers_[words[1]] = builder_.CreateTrunc(builder_.CreateLShr(bits, 32), word);
      return;
    }
    Value* high = builder_.CreateShl(builder_.CreateZExt(read(words[2], word), whole), 32);
    registers_[words[0]] = builder_.CreateOr(high, builder_.CreateZExt(read(words[1], word), whole));
  }

  bool translate(StringRef name, llvm::ArrayRef<StringRef> words) {
    if (name == "mov.b64" && words.size() == 3) return move_halves(words), true;
    if (words.size() == 2 && (name.starts_with("cvt.") || name.starts_with("mov."))) {
      Value* result = registers_.lookup(words[1]);
      if (name.starts_with("cvt.")) result = emulate_cvt(builder_, name, outputs_.lookup(words[0]), result);
      registers_[words[0]] = result;
      return result != nullptr;
    }
    llvm::Type* type = llvm::StringSwitch<llvm::Type*>(name.rsplit('.').second)
                           .Case("f32", builder_.getFloatTy())
                           .Case("f64", builder_.getDoubleTy())
                           .Case("u32", builder_.getInt32Ty())
                           .Default(nullptr);
    if (type == nullptr || words.size() < 2) return false;
    const StringRef stem = name.split('.').first;
    llvm::SmallVector<Value*> operands;
    for (const StringRef word : words.drop_front())
      operands.push_back(read(word, stem == "selp" && operands.size() == 2 ? builder_.getInt1Ty() : type));

    Value* result = nullptr;
    if (stem == "selp" && operands.size() == 3) {
      result = builder_.CreateSelect(operands[2], operands[0], operands[1]);
    } else if (name.starts_with("setp.equ.f") && operands.size() == 2) {
      result = builder_.CreateFCmpUEQ(operands[0], operands[1]);
    } else if (name == "bfind.shiftamt.u32") {
      Value* zeros = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, operands[0], builder_.getFalse());
      result = builder_.CreateSelect(builder_.CreateIsNull(operands[0]), builder_.getInt32(-1), zeros);
    } else if (type->isFloatingPointTy()) {
      result = emulate_instruction(builder_, name, type, operands);
    } else if (llvm::is_contained({"add", "addc", "sub", "subc", "mul", "mad", "madc"}, stem) &&
               operands.size() >= 2 && !name.contains(".wide")) {
      result = carrying(name, operands);
    }
    registers_[words[0]] = result;
    return result != nullptr;
  }

  llvm::IRBuilder<>& builder_;
  llvm::StringMap<Value*> registers_;
  llvm::StringMap<llvm::Type*> outputs_;
  Value* carry_;
  bool is_valid_ = true;
};

}  // namespace

Value* emulate_inline_ptx(llvm::IRBuilder<>& builder, llvm::CallInst& call) {
  return call.getType()->isVoidTy() ? nullptr : Translator(builder).run(call);
}

}  // namespace kirc::host

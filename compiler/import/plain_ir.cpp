#include "compiler/import/plain_ir.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/IR/InlineAsm.h>

#include "compiler/support/ir_helpers.h"

namespace kirc::importing {
namespace {

// LLVM follows some chains of references by recursion. The large stack holds any that fit in this.
constexpr size_t max_plain_bytes = 1 << 20;
constexpr int max_plain_nesting = 16;
// Each member of a value becomes a register.
constexpr uint64_t max_plain_members = 4096;
// The backends write out each byte of a variable.
constexpr uint64_t max_plain_variable_bytes = 1 << 24;

constexpr llvm::StringLiteral vocabulary =
    "target triple datalayout source_filename define declare global constant common internal private "
    "external appending linkonce_odr weak_odr section align addrspace alwaysinline noinline noalias "
    "void i1 i8 i16 i32 i64 float double ptr label x c null undef zeroinitializer true false "
    "ret br switch unreachable call asm sideeffect phi select alloca load store volatile getelementptr "
    "inbounds insertvalue extractvalue add sub mul sdiv udiv srem urem shl lshr ashr and or xor nsw nuw "
    "fadd fsub fmul fdiv frem fast nnan ninf nsz arcp contract afn reassoc "
    "icmp eq ne slt sle sgt sge ult ule ugt uge fcmp oeq one olt ole ogt oge ord uno ueq une "
    "to trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp ptrtoint inttoptr bitcast addrspacecast "
    "cmpxchg atomicrmw monotonic xchg min max umin umax "
    "!nvvmir.version !nvvm.annotations !range !prof";

// The parser leaves calls of these alone, or read_modules.cpp checks them first.
constexpr auto intrinsic_prefixes = std::to_array<llvm::StringLiteral>(
    {"llvm.used", "llvm.fma.", "llvm.ctpop.", "llvm.smul.with.overflow.", "llvm.nvvm.read.ptx.sreg.",
     "llvm.nvvm.atomic.load.", "llvm.nvvm.barrier0.", "llvm.nvvm.bar.warp.sync", "llvm.nvvm.membar.",
     "llvm.nvvm.match.", "llvm.nvvm.shfl.sync.i32", "llvm.nvvm.vote.sync"});

constexpr auto metadata_strings = std::to_array<llvm::StringLiteral>(
    {"kernel", "maxntidx", "minctasm", "maxclusterrank", "maxnreg", "branch_weights"});

bool is_in_word(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$' || c == '-'; }

bool is_plain_word(llvm::StringRef word) {
  static const llvm::StringSet<> words = [] {
    llvm::StringSet<> all;
    for (const llvm::StringRef known : llvm::split(vocabulary, ' ')) all.insert(known);
    return all;
  }();
  const llvm::StringRef bare = word.ltrim('!');
  return bare.empty() || llvm::isDigit(bare[0]) || bare[0] == '-' || words.contains(word);
}

bool is_plain_symbol(llvm::StringRef name, llvm::StringRef word_before) {
  if (name.contains('\\')) return false;                                      // an escape can spell anything
  if (name.starts_with("kirc.") || name.starts_with("__nvvm")) return false;  // the passes know their types
  if (name == "llvm.nvvm.barrier0") return word_before == "void";
  return !name.starts_with("llvm.") ||
         llvm::any_of(intrinsic_prefixes, [&](llvm::StringRef prefix) { return name.starts_with(prefix); });
}

// Takes a word, or a string without its quotes.
llvm::StringRef take_name(llvm::StringRef& rest) {
  const bool is_quoted = rest.consume_front("\"");
  const llvm::StringRef name = is_quoted ? rest.substr(0, rest.find('"')) : rest.take_while(is_in_word);
  rest = rest.substr(name.size() + (is_quoted ? 1 : 0));
  return name;
}

// The verifier itself crashes on a node that holds a null where it expects a value. `rest` follows the `!{`.
bool is_plain_node(llvm::StringRef rest) {
  for (int depth = 1; depth > 0 && !rest.empty();) {
    if (rest.consume_front("!")) {
      if (!rest.starts_with('"') || !llvm::is_contained(metadata_strings, take_name(rest))) return false;
    } else if (rest[0] == '"' || is_in_word(rest[0])) {
      if (take_name(rest) == "null") return false;
    } else {
      if (rest[0] == ';') return false;
      depth += rest[0] == '{' ? 1 : rest[0] == '}' ? -1 : 0;
      rest = rest.drop_front();
    }
  }
  return true;
}

// Saturates above the plain limit.
uint64_t count_members(const llvm::Type* type) {
  uint64_t count = type->isAggregateType() ? 0 : 1;
  for (const llvm::Type* member : type->isAggregateType() ? type->subtypes() : llvm::ArrayRef<llvm::Type*>())
    count += count_members(member);
  if (type->isArrayTy()) count *= std::min(type->getArrayNumElements(), max_plain_members + 1);
  return std::clamp<uint64_t>(count, 1, max_plain_members + 1);
}

bool is_plain_space(unsigned space) { return space == 0 || space == 1 || space == 3 || space == 4; }

bool is_plain_type(const llvm::Type* type) {
  if (type->isPointerTy()) return is_plain_space(type->getPointerAddressSpace());
  return !type->isAggregateType() ||
         (count_members(type) <= max_plain_members && llvm::all_of(type->subtypes(), is_plain_type));
}

// NVPTX aborts on passing a value of no size.
bool is_plain_signature(const llvm::FunctionType& type) {
  return !type.isVarArg() && llvm::all_of(type.subtypes(), [](const llvm::Type* part) {
    return is_plain_type(part) && !part->isEmptyTy();
  });
}

// The constraints that Numba gives a value of this type.
llvm::StringRef register_letters(const llvm::Type* type) {
  if (type->isPointerTy() || type->isIntegerTy(64)) return "l";
  if (type->isDoubleTy()) return "dl";
  if (type->isFloatTy()) return "fr";
  if (type->isIntegerTy(32)) return "r";
  if (type->isIntegerTy(16)) return "h";
  return type->isIntegerTy(8) ? "cr" : "";
}

bool is_plain_inline_ptx(const llvm::CallInst& call) {
  const auto* ptx = llvm::cast<llvm::InlineAsm>(call.getCalledOperand());
  llvm::StringRef constraints = ptx->getConstraintString();
  constraints.consume_back(",~{memory}");
  llvm::SmallVector<const llvm::Type*> types;
  if (constraints.consume_front("=")) types.push_back(call.getType());
  for (const llvm::Value* operand : call.args()) types.push_back(operand->getType());
  const auto letters = llvm::to_vector(llvm::split(constraints, ','));
  if (letters.size() != types.size()) return false;
  for (const auto& [letter, type] : llvm::zip_equal(letters, types)) {
    if (letter.size() != 1 || !register_letters(type).contains(letter)) return false;
  }
  for (const llvm::StringRef after : llvm::drop_begin(llvm::split(ptx->getAsmString(), '$'))) {
    llvm::StringRef rest = after;
    if (size_t number = 0; rest.consumeInteger(10, number) || number >= types.size()) return false;
  }
  return true;
}

bool is_data(const llvm::Value* value) {
  const auto* aggregate = llvm::dyn_cast<llvm::ConstantAggregate>(value);
  return aggregate != nullptr ? llvm::all_of(aggregate->operand_values(), is_data)
                              : llvm::isa<llvm::ConstantData>(value);
}

bool is_plain_variable(const llvm::GlobalVariable& variable) {
  return is_plain_type(variable.getType()) && variable.getValueType()->isSized() &&
         variable.getDataLayout().getTypeAllocSize(variable.getValueType()) <= max_plain_variable_bytes &&
         (!variable.hasInitializer() || variable.getName() == "llvm.used" ||
          is_data(variable.getInitializer()));
}

bool is_plain_instruction(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call != nullptr && !is_plain_signature(*call->getFunctionType())) return false;
  if (call != nullptr && call->isInlineAsm() && !is_plain_inline_ptx(*call)) return false;
  return is_plain_type(instruction.getType()) &&
         llvm::all_of(instruction.operand_values(),
                      [](const llvm::Value* operand) { return is_plain_type(operand->getType()); });
}

}  // namespace

TextSurvey survey_text(std::string_view text) {
  TextSurvey survey{.is_plain = text.size() <= max_plain_bytes};
  int depth = 0;
  llvm::StringRef word;
  bool is_in_list = false;  // of the nodes that a name such as !nvvm.annotations stands for
  for (llvm::StringRef rest = text; !rest.empty();) {
    const char first = rest[0];
    if (first == ';') {
      rest = rest.substr(rest.find('\n'));
    } else if (first == '%' || first == '@') {
      rest = rest.drop_front();
      const llvm::StringRef name = take_name(rest);
      if (first == '@') survey.is_plain &= is_plain_symbol(name, word);
      word = {};
    } else if (first == '"') {
      take_name(rest);
      survey.is_plain &= !rest.ltrim().starts_with('=');  // an attribute
    } else if (first == '!' || is_in_word(first)) {
      word = rest.take_front(1 + rest.drop_front().take_while(is_in_word).size());
      rest = rest.drop_front(word.size());
      if (survey.is_plain) survey.is_plain = is_plain_word(word) || (first != '!' && rest.starts_with(':'));
      if (word == "!" && !std::exchange(is_in_list, false) && survey.is_plain)
        survey.is_plain =
            rest.starts_with('"') || (rest.starts_with('{') && is_plain_node(rest.drop_front()));
      is_in_list = word.starts_with("!nvvm");
    } else {
      if (llvm::is_contained({'(', '[', '{', '<'}, first)) survey.nesting = std::max(survey.nesting, ++depth);
      if (llvm::is_contained({')', ']', '}', '>'}, first)) depth = std::max(depth - 1, 0);
      survey.is_plain &= first == ' ' || llvm::StringRef("\n\t,*=+:()[]{}").contains(first);
      rest = rest.drop_front();
    }
  }
  survey.is_plain &= survey.nesting <= max_plain_nesting;
  return survey;
}

bool has_plain_values(llvm::Module& module) {
  if (!llvm::all_of(module.globals(), is_plain_variable)) return false;
  for (llvm::Function& function : module) {
    if (function.getAddressSpace() != 0 || !is_plain_signature(*function.getFunctionType()) ||
        !llvm::all_of(llvm::instructions(function), is_plain_instruction))
      return false;
  }
  return module.getModuleInlineAsm().empty();
}

}  // namespace kirc::importing

// In PTX's memory model a read and then a fence make an acquire, and `red` does not count as a read. So an
// `atom` that a fence may follow stays as it is.
#include "compiler/backends/nvptx/reductions.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include "compiler/ptx/reader.h"
#include "compiler/support/ir_conventions.h"

namespace kirc {
namespace {

using ptx::Statement;
using ptx::Token;
using ptx::Tokens;

constexpr auto operations =
    std::to_array<std::string_view>({".add", ".min", ".max", ".and", ".or", ".xor", ".inc", ".dec"});

// A kernel reads nothing that another thread wrote by way of these. The first never returns.
constexpr auto without_fences =
    std::to_array<std::string_view>({ir::report_failure, "vprintf", "__assertfail"});

std::string_view name_of(const Statement& statement) {
  const Tokens opcode =
      statement.kind == ptx::StatementKind::Instruction ? ptx::opcode_of(statement.tokens) : Tokens();
  return opcode.empty() ? "" : opcode[0].text;
}

class Fences {
 public:
  explicit Fences(const ptx::Module& module) : module_(module) {
    for (const ptx::Function& function : module.functions) {
      if (llvm::is_contained(without_fences, module.symbols[function.symbol].name)) continue;
      if (llvm::any_of(function.body, [&](const Statement& statement) { return may_fence(statement); }))
        (function.is_kernel ? in_a_kernel_ : in_a_function_) = true;
    }
  }

  // The place in the body from which no path leads to a fence.
  size_t end_in(const ptx::Function& function) const {
    const bool caller_may_fence = function.is_exported || in_a_kernel_ || in_a_function_;
    if (!function.is_kernel && caller_may_fence) return function.body.size();
    size_t end = 0;
    llvm::DenseMap<int32_t, size_t> labels;
    for (const auto& [at, statement] : llvm::enumerate(function.body)) {
      if (statement.kind == ptx::StatementKind::Label) labels[statement.tokens[0].symbol] = at;
      const std::string_view name = name_of(statement);
      const bool may_go_back = name == "bra" ? labels.lookup_or(statement.tokens.back().symbol, at) < end
                                             : name == "brx" && end > 0;
      if (may_go_back || may_fence(statement)) end = at + 1;
    }
    return end;
  }

 private:
  bool may_fence(const Statement& statement) const {
    const std::string_view name = name_of(statement);
    if (name != "call") return name == "membar" || name == "fence";
    for (const Token& token : statement.tokens) {
      if (token.symbol == ptx::no_symbol || module_.symbols[token.symbol].function < 0) continue;
      return !llvm::is_contained(without_fences, token.text) &&
             (in_a_function_ || !module_.functions[module_.symbols[token.symbol].function].is_defined);
    }
    return true;  // through a pointer
  }

  const ptx::Module& module_;
  bool in_a_kernel_ = false;
  bool in_a_function_ = false;
};

bool has_reduction(Tokens opcode) {
  return llvm::any_of(operations, [&](std::string_view name) { return ptx::contains(opcode, name); }) &&
         !ptx::contains(opcode, ".acquire") && !ptx::contains(opcode, ".acq_rel");
}

// From the name of each such `atom` to its address, in order.
std::vector<Tokens> unused_atomics(const ptx::Module& module) {
  std::vector<int> mentions(module.symbols.size());
  for (const Token& token : module.tokens) {
    if (token.symbol != ptx::no_symbol) ++mentions[token.symbol];
  }
  const Fences fences(module);
  std::vector<Tokens> found;
  for (const ptx::Function& function : module.functions) {
    for (const Statement& statement : llvm::drop_begin(function.body, fences.end_in(function))) {
      if (name_of(statement) != "atom") continue;
      const Tokens opcode = ptx::opcode_of(statement.tokens);
      const Tokens operands(opcode.end(), statement.tokens.end());
      if (has_reduction(opcode) && operands.size() > 2 && operands[0].symbol != ptx::no_symbol &&
          mentions[operands[0].symbol] == 1 && operands[2].text == "[")
        found.emplace_back(opcode.data(), opcode.size() + 3);
    }
  }
  std::ranges::sort(found, {}, [](Tokens tokens) { return tokens.data(); });
  return found;
}

}  // namespace

std::string use_reductions(std::string ptx) {
  if (ptx.find("atom.") == std::string::npos) return ptx;
  Source source{"kernel.ptx", std::move(ptx)};
  const Result<ptx::Module> module = ptx::read_module(source);
  if (!module) return std::move(source.text);  // malformed inline PTX, which the assembler reports

  std::string result;
  const auto start_of = [&](const Token& token) -> size_t {
    return token.text.begin() - source.text.c_str();
  };
  size_t copied = 0;
  for (const Tokens atom : unused_atomics(*module)) {
    const size_t modifiers = start_of(atom[1]);
    result.append(source.text, copied, start_of(atom[0]) - copied).append("red");
    result.append(source.text, modifiers, start_of(atom[atom.size() - 3]) - modifiers);
    copied = start_of(atom.back());
  }
  return result.append(source.text, copied);
}

}  // namespace kirc

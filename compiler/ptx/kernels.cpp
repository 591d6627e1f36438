#include "compiler/ptx/kernels.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Demangle/Demangle.h>

#include <cstdlib>
#include <memory>

#include "compiler/support/text.h"

namespace kirc::ptx {
namespace {

// Numba writes _ZN, the module and the function, then the tags B2v1, a counter, and B94..., a hash of the
// flags. What follows is often not valid for a C++ demangler. Empty for any other symbol.
llvm::StringRef numba_function(llvm::StringRef symbol) {
  if (!symbol.consume_front("_ZN")) return {};
  llvm::StringRef name;
  size_t length = 0;
  while (!symbol.consumeInteger(10, length) && length <= symbol.size()) {
    name = symbol.take_front(length);
    symbol = symbol.drop_front(length);
  }
  const bool has_counter = symbol.consume_front("B") && !symbol.consumeInteger(10, length) &&
                           symbol.consume_front("v") && !symbol.empty() && llvm::isDigit(symbol[0]);
  return has_counter ? name : "";
}

}  // namespace

bool is_numba_symbol(std::string_view symbol) { return !numba_function(symbol).empty(); }

std::string unmangle(std::string_view symbol) {
  if (is_numba_symbol(symbol)) return numba_function(symbol).str();
  if (!symbol.starts_with("_Z")) return std::string(symbol);
  const std::unique_ptr<char, void (*)(void*)> name(llvm::itaniumDemangle(symbol, /*ParseParams=*/false),
                                                    std::free);
  return std::string(name ? name.get() : symbol);
}

bool is_external(const Module& module, const Symbol& symbol) {
  if (symbol.function >= 0) return !module.functions[symbol.function].is_defined;
  return contains(symbol.type, ".extern") && !contains(symbol.type, ".shared");
}

std::vector<int32_t> reached_from(const Module& module, const Function& function) {
  std::vector<int32_t> reached{function.symbol};
  llvm::DenseSet<int32_t> seen{function.symbol};
  const auto visit = [&](Tokens tokens) {
    for (const Token& token : tokens) {
      if (token.symbol == no_symbol) continue;
      const SymbolKind kind = module.symbols[token.symbol].kind;
      if ((kind == SymbolKind::Function || kind == SymbolKind::Variable) && seen.insert(token.symbol).second)
        reached.push_back(token.symbol);
    }
  };
  for (size_t done = 0; done != reached.size();) {
    const Symbol& symbol = module.symbols[reached[done++]];
    visit(symbol.declarator);
    if (symbol.function < 0) continue;
    for (const Statement& statement : module.functions[symbol.function].body) visit(statement.tokens);
  }
  return reached;
}

std::vector<Root> roots_of(const Module& module) {
  llvm::DenseSet<int32_t> in_kernels;
  for (const Function& function : module.functions) {
    if (function.is_kernel) in_kernels.insert_range(reached_from(module, function));
  }
  std::vector<Root> roots;
  std::map<std::string, int> uses;
  for (const Function& function : module.functions) {
    const bool is_offered =
        in_kernels.empty() || (function.is_exported && !in_kernels.contains(function.symbol));
    if (!function.is_defined || (!function.is_kernel && !is_offered)) continue;
    roots.push_back({unmangle(module.symbols[function.symbol].name), &function});
    ++uses[roots.back().name];
  }
  // C++ overloads are told apart by their parameters, and any others by their order.
  std::map<std::string, int> numbers;
  for (auto& [name, function] : roots) {
    const std::string_view symbol = module.symbols[function->symbol].name;
    if (uses[name] > 1 && !is_numba_symbol(symbol)) name = llvm::demangle(symbol);
    if (const int number = ++numbers[name]; number > 1) name += cat('#', number);
  }
  return roots;
}

}  // namespace kirc::ptx

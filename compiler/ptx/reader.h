// The structure of a PTX module. The reader knows declarations and scopes, and no instruction by name.
#pragma once

#include <span>

#include "compiler/ptx/lexer.h"

namespace kirc::ptx {

using Tokens = std::span<Token>;

bool contains(Tokens tokens, std::string_view text);

// Commas within brackets part nothing.
std::vector<Tokens> split_at_commas(Tokens tokens);

// The name and modifiers of an instruction, which follow its predicate.
Tokens opcode_of(Tokens instruction);

enum class SymbolKind : uint8_t { Register, Label, Parameter, Variable, Function };

struct Symbol {
  SymbolKind kind;
  std::string_view name;
  Tokens type;        // `.shared .align 4 .b8`
  Tokens declarator;  // `tile[1024]`, with any initial value
  int function = -1;  // its place in Module::functions
};

enum class StatementKind : uint8_t { Instruction, Label, Directive };

// Without its semicolon or colon. Braces, debug information and the declarations of registers and variables
// leave no statement.
struct Statement {
  StatementKind kind;
  int scope = 0;
  Tokens tokens;
};

struct Function {
  int32_t symbol = no_symbol;
  bool is_kernel = false;
  bool is_exported = false;
  bool has_linkage = false;  // a linker matches it with others of its name
  bool is_defined = false;
  Tokens results;     // between the parentheses
  Tokens parameters;  // likewise
  Tokens attributes;  // `.maxntid 128, 1, 1`
  std::vector<Statement> body;
};

// It points into its source and its own tokens, so it is not copied.
struct Module {
  std::vector<Token> tokens;
  std::string_view target;
  std::vector<Symbol> symbols;
  std::vector<Function> functions;
  std::vector<Tokens> directives;  // those outside functions that the reader does not know

  Module() = default;
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
};

Result<Module> read_module(const Source& source);

}  // namespace kirc::ptx

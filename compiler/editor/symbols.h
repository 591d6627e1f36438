// What the names in a file stand for. Scopes come from the syntax, so they serve in code that has errors, and
// in generic code that has no instance. Types come from the checker, as far as it got.
#pragma once

#include "compiler/editor/analysis.h"

namespace kirc::editor {

enum class SymbolKind : uint8_t { Variable, Constant, Function, Type, Field, Keyword };

struct Symbol {
  std::string_view name;
  SymbolKind kind;
  std::string declaration;  // as KIR
  std::string description;  // in Markdown
  std::optional<Span> place;
};

// The letters, digits and underscores around an offset of the editor's file.
Span word_at(const Analysis& analysis, uint32_t offset);

// All that could stand where `word` does. The nearest of a name hides the others.
std::vector<Symbol> symbols_for(const Analysis& analysis, Span word);

}  // namespace kirc::editor

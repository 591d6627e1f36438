// Tokens to a syntax tree.
#pragma once

#include <memory>

#include "compiler/kir/syntax.h"

namespace kirc::kir {

// After an error the parser goes on at the next statement, so the tree is always usable.
std::unique_ptr<syntax::File> parse_file(SourceMap& sources, FileId file, Reporter& reporter);

// Parses all of `file` as one expression, whose nodes `owner` keeps.
const syntax::Expr* parse_expression(SourceMap& sources, FileId file, syntax::File& owner,
                                     Reporter& reporter);

// The same for a type. Nothing after an error.
std::optional<syntax::TypeExpr> parse_type(SourceMap& sources, FileId file, syntax::File& owner,
                                           Reporter& reporter);

}  // namespace kirc::kir

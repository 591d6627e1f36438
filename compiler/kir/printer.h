// A syntax tree to text in the standard layout.
#pragma once

#include <string>

#include "compiler/kir/syntax.h"

namespace kirc::kir {

// Keeps every comment, single blank lines, one-line blocks, and the line breaks inside an expression or a
// list. Parsing the result gives the same tree, but printing that may move a line break again.
std::string print(const syntax::File& file, const SourceMap& sources);

}  // namespace kirc::kir

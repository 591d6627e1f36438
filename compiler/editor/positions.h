// An editor counts lines from 0, and columns in UTF-16 code units.
#pragma once

#include <llvm/Support/LSP/Protocol.h>

#include <string_view>

namespace kirc::editor {

// Lines end in "\n", "\r\n" or "\r". A position past the end of its line, or of the text, means that end.
size_t offset_of(std::string_view text, llvm::lsp::Position position);
llvm::lsp::Position position_of(std::string_view text, size_t offset);

// The offset that lies so many code points later, within the line.
size_t after_characters(std::string_view text, size_t offset, int count);

}  // namespace kirc::editor

#include "compiler/editor/positions.h"

#include <llvm/Support/ConvertUTF.h>

namespace kirc::editor {
namespace {

size_t end_of_line(std::string_view text, size_t offset) {
  return std::min(text.find_first_of("\r\n", offset), text.size());
}

size_t next_line(std::string_view text, size_t end) {
  return std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size());
}

size_t bytes_of(char first) { return llvm::getNumBytesForUTF8(first); }
int units_of(char first) { return bytes_of(first) == 4 ? 2 : 1; }

}  // namespace

size_t offset_of(std::string_view text, llvm::lsp::Position position) {
  size_t at = 0;
  for (int line = 0; line < position.line && at < text.size(); ++line)
    at = next_line(text, end_of_line(text, at));
  const size_t end = end_of_line(text, at);
  for (int units = 0; at < end && units < position.character; at += bytes_of(text[at]))
    units += units_of(text[at]);
  return std::min(at, end);
}

llvm::lsp::Position position_of(std::string_view text, size_t offset) {
  offset = std::min(offset, text.size());
  llvm::lsp::Position position;
  size_t at = 0;
  for (; end_of_line(text, at) < offset; ++position.line) at = next_line(text, end_of_line(text, at));
  for (; at < offset; at += bytes_of(text[at])) position.character += units_of(text[at]);
  return position;
}

size_t after_characters(std::string_view text, size_t offset, int count) {
  const size_t end = end_of_line(text, offset);
  for (; offset < end && count > 0; --count) offset += bytes_of(text[offset]);
  return std::min(offset, end);
}

}  // namespace kirc::editor

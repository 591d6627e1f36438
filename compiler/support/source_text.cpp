#include "compiler/support/source_text.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/JSON.h>

#include "compiler/support/files.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

Error too_large(std::string_view name) {
  return {ErrorKind::Input, cat(quote(name), " is larger than ", max_source_bytes >> 20, " MiB")};
}

}  // namespace

Status check_source_size(const Source& source) {
  return source.text.size() > max_source_bytes ? too_large(source.name) : Status();
}

Result<std::string> read_source_file(const std::string& path) {
  Result<std::string> text = read_at_most(path, max_source_bytes + 1);
  if (text && text->size() > max_source_bytes) return too_large(path);
  return text;
}

bool is_linked_file(std::string_view name) {
  return llvm::StringRef(name).ends_with_insensitive(".ptx") ||
         llvm::StringRef(name).ends_with_insensitive(".cubin");
}

Result<std::string> from_utf16(const Source& source) {
  const llvm::ArrayRef bytes(source.text.data(), source.text.size());
  if (!llvm::hasUTF16ByteOrderMark(bytes)) return source.text;
  std::string converted;
  if (bytes.size() % 2 != 0 || !llvm::convertUTF16ToUTF8String(bytes, converted))
    return Error(ErrorKind::Input, cat(quote(source.name), " starts as UTF-16 but is not valid UTF-16"));
  return converted;
}

Result<std::string> decode_text(const Source& source) {
  std::string text = KIRC_TRY(from_utf16(source));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
  return text;
}

std::string as_utf8(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

}  // namespace kirc

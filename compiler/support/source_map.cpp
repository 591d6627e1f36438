#include "compiler/support/source_map.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>

#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

constexpr size_t max_source_bytes = size_t{64} << 20;

Result<std::string> to_utf8(const Source& source) {
  std::string_view text = source.text;
  if (text.starts_with("\xEF\xBB\xBF")) return std::string(text.substr(3));
  if (!llvm::hasUTF16ByteOrderMark(llvm::ArrayRef(text.data(), text.size()))) return source.text;
  std::string converted;
  if (text.size() % 2 != 0 ||
      !llvm::convertUTF16ToUTF8String(llvm::ArrayRef(text.data(), text.size()), converted)) {
    return Error(ErrorKind::Input, cat(quote(source.name), " starts as UTF-16 but is not valid UTF-16"));
  }
  return converted;
}

int count_characters(std::string_view text) {
  int count = 0;
  for (size_t at = 0; at < text.size(); at += llvm::getNumBytesForUTF8(text[at])) ++count;
  return count;
}

}  // namespace

Result<FileId> SourceMap::add(const Source& source) {
  if (source.text.size() > max_source_bytes) {
    return Error(ErrorKind::Input,
                 cat(quote(source.name), " is larger than ", max_source_bytes >> 20, " MiB"));
  }
  const std::string text = KIRC_TRY(to_utf8(source));
  File& file = files_.emplace_back(File{.name = source.name, .line_starts = {0}});
  file.text.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    file.text += text[at] == '\r' ? '\n' : text[at];
    file.is_ascii &= static_cast<unsigned char>(text[at]) < 0x80;
    if (file.text.back() == '\n') file.line_starts.push_back(file.text.size());
  }
  return static_cast<FileId>(files_.size() - 1);
}

std::string_view SourceMap::File::line(int number) const {
  const std::string_view rest = std::string_view(text).substr(line_starts[number - 1]);
  return rest.substr(0, rest.find('\n'));
}

int SourceMap::line_of(FileId file, uint32_t offset) const {
  const auto& starts = files_[file].line_starts;
  return static_cast<int>(std::ranges::upper_bound(starts, offset) - starts.begin());
}

Position SourceMap::position(Span span) const {
  const File& file = files_[span.file];
  const int line = line_of(span.file, span.begin);
  const std::string_view before = text({span.file, file.line_starts[line - 1], span.begin});
  return {file.name, line, 1 + (file.is_ascii ? static_cast<int>(before.size()) : count_characters(before))};
}

void SourceMap::redirect(Span directive, std::string file, int line) {
  files_[directive.file].redirects.push_back(
      {line_of(directive.file, directive.begin) + 1, std::move(file), line});
}

Position SourceMap::origin(Span span) const {
  const Position here = position(span);
  const auto& redirects = files_[span.file].redirects;
  auto after = std::ranges::upper_bound(redirects, here.line, {}, &Redirect::from_line);
  if (after == redirects.begin()) return here;
  const Redirect& redirect = *--after;
  return {redirect.file, redirect.line + (here.line - redirect.from_line), 0};
}

Diagnostic SourceMap::diagnostic(Severity severity, Span span, std::string message) const {
  const Position here = position(span);
  const std::string_view marked = text(span);
  return {.severity = severity,
          .message = std::move(message),
          .file = std::string(here.file),
          .line = here.line,
          .column = here.column,
          .length = count_characters(marked.substr(0, marked.find('\n'))),
          .source_line = std::string(files_[span.file].line(here.line))};
}

Diagnostic SourceMap::diagnostic(Severity severity, Position position, std::string message) const {
  Diagnostic result{severity, std::move(message), std::string(position.file), position.line, position.column};
  const auto file = std::ranges::find(files_, position.file, &File::name);
  if (file != files_.end() && position.line > 0 &&
      std::cmp_less_equal(position.line, file->line_starts.size())) {
    result.source_line = file->line(position.line);
  }
  return result;
}

}  // namespace kirc

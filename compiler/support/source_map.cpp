#include "compiler/support/source_map.h"

#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>

#include "compiler/support/source_text.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

int count_characters(std::string_view text) {
  int count = 0;
  for (size_t at = 0; at < text.size(); at += llvm::getNumBytesForUTF8(text[at])) ++count;
  return count;
}

// It is read only now, since no cache key covers a file that the code was merely generated from.
std::string line_on_disk(const std::string& path, int line) {
  if (path == "-" || !llvm::sys::fs::is_regular_file(path)) return "";
  const Result<std::string> text = read_source_file(path);
  SourceMap one_file;
  if (!text || !one_file.add({path, *text})) return "";
  return one_file.diagnostic(Severity::Note, Position{path, line}, "").source_line;
}

}  // namespace

Result<FileId> SourceMap::add(const Source& source) {
  KIRC_CHECK(check_source_size(source));
  std::string text = KIRC_TRY(decode_text(source));
  File& file = files_.emplace_back(File{.name = source.name, .text = std::move(text), .line_starts = {0}});
  for (size_t at = 0; at < file.text.size(); ++at) {
    file.is_ascii &= static_cast<unsigned char>(file.text[at]) < 0x80;
    if (file.text[at] == '\n') file.line_starts.push_back(at + 1);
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
  // Every operation asks, so a generated line of any length is not read again each time.
  constexpr size_t longest_counted = 1024;
  const std::string_view counted = before.substr(0, file.is_ascii ? 0 : longest_counted);
  return {file.name, line, 1 + count_characters(counted) + static_cast<int>(before.size() - counted.size())};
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
          .column = 1 + count_characters(
                            text({span.file, files_[span.file].line_starts[here.line - 1], span.begin})),
          .length = count_characters(marked.substr(0, marked.find('\n'))),
          .source_line = std::string(files_[span.file].line(here.line))};
}

Diagnostic SourceMap::diagnostic(Severity severity, Position position, std::string message) const {
  Diagnostic result{severity, std::move(message), std::string(position.file), position.line, position.column};
  const auto file = std::ranges::find(files_, position.file, &File::name);
  if (position.line <= 0) return result;
  if (file == files_.end()) {
    result.source_line = line_on_disk(result.file, position.line);
  } else if (std::cmp_less_equal(position.line, file->line_starts.size())) {
    result.source_line = file->line(position.line);
  }
  return result;
}

}  // namespace kirc

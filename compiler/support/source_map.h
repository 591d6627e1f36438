// The text of a compile's sources, and the way from a byte range to a line and column.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "kirc/compile.h"

namespace kirc {

using FileId = uint32_t;

struct Span {
  FileId file = 0;
  uint32_t begin = 0;
  uint32_t end = 0;

  Span through(Span last) const { return {file, begin, last.end}; }
};

struct Position {
  std::string_view file;
  int line = 0;
  int column = 0;  // 0 when unknown
};

class SourceMap {
 public:
  // Takes UTF-8 or UTF-16, with any line endings, and keeps UTF-8 with "\n".
  Result<FileId> add(const Source& source);

  size_t size() const { return files_.size(); }
  std::string_view text(FileId file) const { return files_[file].text; }
  std::string_view text(Span span) const { return text(span.file).substr(span.begin, span.end - span.begin); }
  std::string_view name(FileId file) const { return files_[file].name; }
  int line_of(FileId file, uint32_t offset) const;
  Position position(Span span) const;

  // From the line after `directive`, positions at run time count from `line` of `file`.
  void redirect(Span directive, std::string file, int line);
  // The position that line information and run-time errors give, which follows #line directives.
  Position origin(Span span) const;

  Diagnostic diagnostic(Severity severity, Span span, std::string message) const;
  // For a position that came back from generated code. It quotes the line if the file is one of ours.
  Diagnostic diagnostic(Severity severity, Position position, std::string message) const;

 private:
  struct Redirect {
    int from_line;
    std::string file;
    int line;
  };
  struct File {
    std::string name;
    std::string text;
    bool is_ascii = true;
    std::vector<uint32_t> line_starts;
    std::deque<Redirect> redirects;

    std::string_view line(int number) const;
  };
  std::deque<File> files_;
};

}  // namespace kirc

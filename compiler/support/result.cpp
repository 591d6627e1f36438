#include "kirc/result.h"

#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Unicode.h>

#include <algorithm>

#include "compiler/support/text.h"

namespace kirc {
namespace {

constexpr std::string_view bold = "\033[1m";
constexpr std::string_view green = "\033[1;32m";

struct Label {
  std::string_view text;
  std::string_view colour;
};

Label label_of(Severity severity) {
  switch (severity) {
    case Severity::Error: return {"error: ", "\033[1;31m"};
    case Severity::Warning: return {"warning: ", "\033[1;35m"};
    case Severity::Remark: return {"remark: ", "\033[1;34m"};
    case Severity::Note: break;
  }
  return {"note: ", "\033[1;36m"};
}

std::string paint(std::string_view text, std::string_view code, bool colour) {
  return colour ? cat(code, text, "\033[0m") : std::string(text);
}

// The source line and the marks under it. A long line is cut to the part around the caret.
std::string excerpt(const Diagnostic& diagnostic, bool colour) {
  // Wide, because a package or a host program can give any column and length.
  constexpr int64_t before_caret = 100;
  constexpr int64_t most_shown = 160;
  const int64_t first_shown = std::max<int64_t>(1, diagnostic.column - before_caret);
  const int64_t marked_end = diagnostic.column + std::max<int64_t>(diagnostic.length, 1);

  std::string shown = first_shown > 1 ? "..." : "";
  std::string indent(shown.size(), ' ');
  std::string marks;
  std::string_view rest = diagnostic.source_line;
  for (int column = 1; !rest.empty(); ++column) {
    std::string_view character = rest.substr(0, llvm::getNumBytesForUTF8(rest.front()));
    rest.remove_prefix(character.size());
    if (column < first_shown) continue;
    if (column >= first_shown + most_shown) {
      shown += "...";
      break;
    }
    if (character == "\t") character = "  ";
    if (llvm::sys::unicode::columnWidthUTF8(character) < 0) character = "?";
    const int width = llvm::sys::unicode::columnWidthUTF8(character);
    shown += character;
    if (column < diagnostic.column) {
      indent.append(width, ' ');
    } else if (column < marked_end) {
      marks.append(width, '~');
    }
  }
  marks.replace(0, 1, "^");

  std::string number = std::to_string(diagnostic.line);
  number.insert(0, 5 - std::min<size_t>(number.size(), 5), ' ');
  std::string text = cat(number, " | ", shown, '\n');
  if (diagnostic.column == 0) return text;
  return cat(text, std::string(number.size(), ' '), " | ", indent, paint(marks, green, colour), '\n');
}

}  // namespace

std::string render(const Diagnostic& diagnostic, bool colour) {
  std::string place = diagnostic.file.empty() ? "kirc" : diagnostic.file;
  if (diagnostic.line > 0) place += cat(':', diagnostic.line);
  if (diagnostic.column > 0) place += cat(':', diagnostic.column);
  const Label label = label_of(diagnostic.severity);
  std::string text =
      cat(paint(place + ": ", bold, colour), paint(label.text, label.colour, colour),
          paint(diagnostic.message, bold, colour && diagnostic.severity != Severity::Note), '\n');
  if (!diagnostic.source_line.empty()) text += excerpt(diagnostic, colour);
  return text;
}

Error::Error(ErrorKind kind, std::string message)
    : kind(kind), diagnostics{{.message = std::move(message)}} {}

Error::Error(ErrorKind kind, std::vector<Diagnostic> diagnostics)
    : kind(kind), diagnostics(std::move(diagnostics)) {}

Error&& Error::note(std::string message) && {
  diagnostics.push_back({.severity = Severity::Note, .message = std::move(message)});
  return std::move(*this);
}

std::string Error::text(bool colour) const {
  return join(diagnostics, "", [&](const Diagnostic& diagnostic) { return render(diagnostic, colour); });
}

}  // namespace kirc

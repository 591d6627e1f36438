#include "runtime/testing/output.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/ptx/line_diff.h"
#include "compiler/support/text.h"

namespace kirc::regression {
namespace {

using llvm::StringRef;

// No output at all is written as one empty line.
std::vector<std::string> lines_of(StringRef text) {
  text.consume_back("\n");
  std::vector<std::string> lines;
  for (const StringRef line : llvm::split(text, '\n')) lines.push_back(line.rtrim().str());
  return lines;
}

bool matches(const Source& source, const Directive& directive, const Diagnostic& diagnostic) {
  if (directive.follows_code && (diagnostic.file != source.name || diagnostic.line != directive.line))
    return false;
  Diagnostic bare = diagnostic;
  bare.source_line.clear();  // it may hold the directive itself
  return diagnostic.severity == Severity::Error && StringRef(render(bare)).contains(directive.text);
}

}  // namespace

void check_errors(const Source& source, const Case& test, std::span<const Diagnostic> diagnostics,
                  Findings& findings) {
  const std::vector<Directive> expected = test.all(Keyword::Error);
  for (const Directive& directive : expected) {
    if (std::ranges::none_of(diagnostics,
                             [&](const Diagnostic& found) { return matches(source, directive, found); })) {
      findings.fail(at(
          source, directive,
          cat("no error ", directive.follows_code ? "on this line " : "", "says ", quote(directive.text))));
    }
  }
  if (test.has(Keyword::Output)) return;  // that has them all
  bool is_unexpected = false;
  for (const Diagnostic& found : diagnostics) {
    if (found.severity != Severity::Note) {
      is_unexpected =
          found.severity == Severity::Error &&
          std::ranges::none_of(expected, [&](const Directive& one) { return matches(source, one, found); });
    }
    if (is_unexpected) findings.fail(found);
  }
}

std::string expected_output(const Case& test) {
  return join(test.all(Keyword::Output), "", [](const Directive& line) { return cat(line.text, '\n'); });
}

std::string output_difference(std::string_view expected, std::string_view found) {
  return ptx::unified_diff(lines_of(expected), lines_of(found), "", /*colour=*/false);
}

std::string rewrite_outputs(const Source& source, const std::map<const Case*, std::string>& outputs) {
  std::string text;
  const char* copied = source.text.data();
  const char* const end = copied + source.text.size();
  for (const auto& [test, output] : outputs) {
    bool is_first = true;
    for (const Directive& directive : test->all(Keyword::Output)) {
      const StringRef line = directive.source_line;
      const char* const next = std::min(std::find(line.end(), end, '\n') + 1, end);
      text.append(copied, line.begin());
      copied = next;
      if (!std::exchange(is_first, false)) continue;
      const std::string_view start(line.begin(), directive.word.end());
      for (const std::string& said : lines_of(output))
        text += cat(start, said.empty() ? ":" : ": ", said, *line.end() == '\r' ? "\r\n" : "\n");
    }
  }
  return text.append(copied, end);
}

}  // namespace kirc::regression

// Baselines to and from text.
#include <llvm/ADT/StringExtras.h>

#include "compiler/ptx/figures.h"
#include "compiler/stats/measure.h"
#include "compiler/support/source_text.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "runtime/testing/baseline.h"

namespace kirc::regression {
namespace {

using llvm::StringRef;

// An absent figure means zero, so a new figure, or a new way to count one, needs a new version.
constexpr int format_version = 1;
constexpr std::string_view heading = "kirc baseline ";

Error bad(std::string message) { return {ErrorKind::Input, std::move(message)}; }

Status read_heading(StringRef line) {
  int found = 0;
  if (!line.consume_front(heading) || line.getAsInteger(10, found) || found < 1)
    return bad(cat("a baseline starts with '", heading, format_version, '\''));
  if (found <= format_version) return {};
  return Error(ErrorKind::Environment, cat("this baseline has version ", found, ", and kirc ", version(),
                                           " reads up to ", format_version, "; use a later kirc"));
}

Status read_figure(StringRef name, StringRef value, KernelStats& kernel) {
  // An instruction from a later PTX may have a width that no budget can name.
  const auto [whole, width] = name.rsplit('.');
  KIRC_CHECK(check_figure_name(!width.empty() && llvm::all_of(width, llvm::isDigit) ? whole : name));
  uint32_t count = 0;
  if (value.getAsInteger(10, count)) return bad(cat("expected a count, found ", quote(value)));
  if (!kernel.figures.emplace(name, count).second) return bad(cat(quote(name), " is given twice"));
  return {};
}

Status read_line(StringRef line, std::vector<Snapshot>& snapshots) {
  const StringRef word = line.take_until(llvm::isSpace);
  const StringRef value = line.drop_front(word.size()).ltrim();
  if (word == "<<<<<<<") return bad("a merge left a conflict here");
  if (word == "options") return snapshots.push_back({value.str()}), Status();
  if (snapshots.empty()) return bad(cat("expected 'options', found ", quote(word)));
  Snapshot& snapshot = snapshots.back();
  if (word == "target") {
    snapshot.target = value;
  } else if (word == "tool") {
    snapshot.toolchain[value.split(' ').first.str()] = value.split(' ').second;
  } else if (word == "kernel" || word == "function") {
    snapshot.kernels.push_back({.name = value.str(), .is_kernel = word == "kernel"});
  } else if (snapshot.kernels.empty()) {
    return bad(cat("expected 'kernel', found ", quote(word)));
  } else if (word == "code") {
    snapshot.kernels.back().code = value;
  } else {
    return read_figure(word, value, snapshot.kernels.back());
  }
  return {};
}

}  // namespace

std::string to_text(std::span<const Snapshot> snapshots) {
  std::string text = cat(heading, format_version, '\n');
  for (const Snapshot& snapshot : snapshots) {
    text += cat("\noptions ", snapshot.key, "\ntarget ", snapshot.target, '\n');
    for (const auto& [tool, version] : snapshot.toolchain) text += cat("tool ", tool, ' ', version, '\n');
    for (const KernelStats& kernel : snapshot.kernels) {
      text += cat(kernel.is_kernel ? "kernel " : "function ", kernel.name, '\n');
      if (!kernel.code.empty()) text += cat("  code ", kernel.code, '\n');
      for (const ptx::FigureRow& row : ptx::figure_rows()) {
        for (const auto& [name, value] : kernel.figures) {
          if (ptx::is_under(name, row.name)) text += cat("  ", name, ' ', value, '\n');
        }
      }
    }
  }
  return text + "\nend\n";
}

Result<std::vector<Snapshot>> parse_baseline(const Source& source) {
  const std::string text = KIRC_TRY(decode_text(source));
  std::vector<Snapshot> snapshots;
  bool has_begun = false;
  bool has_ended = false;
  int number = 0;
  for (StringRef line : llvm::split(text, '\n')) {
    ++number;
    line = line.trim();
    if (line.empty() || line.starts_with('#')) continue;
    const Status status = !has_begun      ? read_heading(line)
                          : has_ended     ? bad("nothing may follow 'end'")
                          : line == "end" ? Status()
                                          : read_line(line, snapshots);
    if (!status) {
      return Error(status.error().kind,
                   std::vector<Diagnostic>{{.message = status.error().diagnostics[0].message,
                                            .file = source.name,
                                            .line = number,
                                            .source_line = line.str()}});
    }
    has_begun = true;
    has_ended = line == "end";
  }
  if (has_ended) return snapshots;
  return Error(ErrorKind::Input,
               std::vector<Diagnostic>{{.message = "the baseline is cut off", .file = source.name}});
}

}  // namespace kirc::regression

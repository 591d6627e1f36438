#include "compiler/support/source_text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "tools/kirc/commands.h"

namespace kirc::command {
namespace {

Status format_file(const std::string& file, FormatMode mode) {
  const Source source{file == "-" ? "<stdin>" : file, KIRC_TRY(read_source_file(file))};
  const std::string formatted = KIRC_TRY(format(source));
  if (mode == FormatMode::Print || (mode == FormatMode::Write && file == "-"))
    return write_file("-", formatted);
  if (formatted == source.text) return {};
  if (mode == FormatMode::Write) return write_file(file, formatted);
  return Error(ErrorKind::Input,
               std::vector<Diagnostic>{{.message = "not in the standard layout; 'kirc fmt --write' mends it",
                                        .file = source.name}});
}

}  // namespace

Status format_files(const std::vector<std::string>& files, FormatMode mode) {
  Problems problems;
  for (const std::string& file : files) problems.add(format_file(file, mode));
  return problems.status();
}

}  // namespace kirc::command

#include "kirc/doctor.h"

#include <algorithm>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "tools/kirc/commands.h"

namespace kirc::command {
namespace {

std::string report(const Finding& finding) {
  constexpr auto healths = std::to_array<std::string_view>({"ok", "absent", "BROKEN"});
  constexpr size_t indent = 23;
  std::string text = cat(healths[static_cast<size_t>(finding.health)]);
  text.resize(8, ' ');
  text += finding.subject;
  text.resize(indent, ' ');
  std::string lines = finding.summary;
  for (const std::string& more :
       {finding.path, finding.details, finding.remedy.empty() ? "" : "run: " + finding.remedy}) {
    if (!more.empty()) lines += '\n' + more;
  }
  for (const char c : lines) text += c == '\n' ? '\n' + std::string(indent, ' ') : cat(c);
  return text + '\n';
}

}  // namespace

Status doctor(const ToolkitPaths& paths, bool as_json) {
  const std::vector<Finding> findings = examine_set_up(paths);
  KIRC_CHECK(write_file(
      "-", as_json ? to_json(findings) : cat("kirc ", version(), '\n', join(findings, "", report))));
  const int64_t broken = std::ranges::count(findings, Health::Broken, &Finding::health);
  return broken == 0 ? Status() : Error(ErrorKind::Environment, cat("found ", counted(broken, "problem")));
}

}  // namespace kirc::command

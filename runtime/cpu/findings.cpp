#include "runtime/cpu/findings.h"

#include "compiler/support/text.h"

namespace kirc::cpu {

void Findings::add(const Key& key, uint64_t rank, llvm::function_ref<Report()> describe) {
  const host::Site& site = program_.sites[key.site];
  const std::scoped_lock lock(mutex_);
  Group& group = groups_[{site.file, site.line, key.fault, key.array}];
  if (++group.count == 1 || rank < group.rank) group = {group.count, rank, key.site, describe()};
}

Status Findings::status() const {
  constexpr size_t max_shown = 100;
  if (groups_.empty()) return {};
  std::vector<Diagnostic> diagnostics;
  const auto add = [&](Severity severity, host::SiteId site, std::string message) {
    diagnostics.push_back(
        program_.sources.diagnostic(severity, program_.sites[site].position(), std::move(message)));
  };
  size_t shown = 0;
  for (const auto& [key, group] : groups_) {
    if (shown++ == max_shown) {
      add(Severity::Note, 0, cat("and ", groups_.size() - max_shown, " more findings"));
      break;
    }
    add(Severity::Error, group.site,
        cat(group.report.message, group.count > 1 ? cat(" (and ", group.count - 1, " more like it)") : ""));
    if (!group.report.note.empty()) add(Severity::Note, group.report.note_site, group.report.note);
  }
  return Error(ErrorKind::Device, std::move(diagnostics));
}

}  // namespace kirc::cpu

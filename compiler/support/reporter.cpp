#include "compiler/support/reporter.h"

#include <map>

#include "compiler/support/text.h"

namespace kirc {

void Reporter::report(Severity severity, Span span, std::string message) {
  last_was_kept_ = false;
  int& count = severity == Severity::Error ? errors_ : warnings_;
  if (count > max_errors || !seen_.emplace(span.file, span.begin, message).second) return;
  if (++count > max_errors) return;
  entries_.push_back({span, {sources_->diagnostic(severity, span, std::move(message))}});
  last_was_kept_ = true;
  if (const Position origin = sources_->origin(span); origin.column == 0) {
    entries_.back().with_notes.push_back(
        sources_->diagnostic(Severity::Note, origin, "generated from this line"));
  }
}

void Reporter::note(Span span, std::string message) {
  if (!last_was_kept_) return;
  entries_.back().with_notes.push_back(sources_->diagnostic(Severity::Note, span, std::move(message)));
}

std::vector<Diagnostic> Reporter::diagnostics() const {
  std::multimap<std::pair<FileId, uint32_t>, const Entry*> sorted;
  for (const Entry& entry : entries_) sorted.emplace(std::pair(entry.span.file, entry.span.begin), &entry);
  std::vector<Diagnostic> all;
  for (const auto& [place, entry] : sorted)
    all.insert(all.end(), entry->with_notes.begin(), entry->with_notes.end());
  if (is_full())
    all.push_back({.severity = Severity::Note, .message = cat("stopped after ", max_errors, " errors")});
  return all;
}

}  // namespace kirc

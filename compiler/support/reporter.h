// Collects the diagnostics of one compile.
#pragma once

#include <set>
#include <tuple>
#include <vector>

#include "compiler/support/source_map.h"

namespace kirc {

// Assigning an earlier copy takes back what was reported since.
class Reporter {
 public:
  static constexpr int max_errors = 20;

  explicit Reporter(const SourceMap& sources) : sources_(&sources) {}

  void error(Span span, std::string message) { report(Severity::Error, span, std::move(message)); }
  void warning(Span span, std::string message) { report(Severity::Warning, span, std::move(message)); }
  // Explains the diagnostic before it.
  void note(Span span, std::string message);

  bool has_errors() const { return errors_ > 0; }
  // No further error will be shown, so work that only looks for errors may stop.
  bool is_full() const { return errors_ > max_errors; }
  // In source order.
  std::vector<Diagnostic> diagnostics() const;

 private:
  struct Entry {
    Span span;
    std::vector<Diagnostic> with_notes;
  };

  void report(Severity severity, Span span, std::string message);

  const SourceMap* sources_;
  std::vector<Entry> entries_;
  std::set<std::tuple<FileId, uint32_t, std::string>> seen_;
  int errors_ = 0;
  int warnings_ = 0;
  bool last_was_kept_ = false;
};

}  // namespace kirc

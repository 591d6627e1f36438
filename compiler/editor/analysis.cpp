#include "compiler/editor/analysis.h"

#include <map>

#include "compiler/kir/checker.h"
#include "compiler/kir/front_end.h"
#include "compiler/kir/imports.h"
#include "compiler/support/try.h"

namespace kirc::editor {

Result<std::unique_ptr<Analysis>> analyse(const Source& source, const CompileOptions& options,
                                          const Target& target) {
  auto analysis = std::make_unique<Analysis>();
  Reporter reporter(analysis->sources);
  kir::ParsedSources parsed =
      KIRC_TRY(kir::parse_with_imports({&source, 1}, options, analysis->sources, reporter));
  analysis->files = std::move(parsed.files);
  if (!parsed.lacks_an_import && !reporter.is_full())
    analysis->program = kir::check(analysis->files, target, analysis->sources, reporter);
  if (!reporter.has_errors()) kir::check_assumptions(*analysis->program, reporter);
  analysis->diagnostics = reporter.diagnostics();
  return analysis;
}

std::optional<FileId> import_at(const Analysis& analysis, uint32_t offset) {
  for (const auto& [file, at] : analysis.file().imported) {
    if (at.begin <= offset && offset < at.end) return file->id;
  }
  return std::nullopt;
}

std::optional<Span> import_of(const Analysis& analysis, std::string_view name) {
  // By each file that leads to it, the import that does so.
  std::map<const kir::syntax::File*, Span> leading;
  for (const auto& importer : analysis.files) {
    for (const auto& [file, at] : importer->imported) {
      if (analysis.sources.name(file->id) == name || leading.contains(file))
        leading.emplace(importer.get(), at);
    }
  }
  const auto found = leading.find(&analysis.file());
  return found != leading.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace kirc::editor

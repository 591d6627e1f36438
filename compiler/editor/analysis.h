// All that the front end can tell of an editor's text, which usually has errors.
#pragma once

#include "compiler/kir/program.h"
#include "compiler/support/target.h"

namespace kirc::editor {

struct Analysis {
  SourceMap sources;
  std::vector<std::unique_ptr<kir::syntax::File>>
      files;                              // the editor's comes last, after all that it imports
  std::unique_ptr<kir::Program> program;  // null when an import is missing, or errors abound
  std::vector<Diagnostic> diagnostics;

  const kir::syntax::File& file() const { return *files.back(); }
  std::string_view text() const { return sources.text(file().id); }
};

Result<std::unique_ptr<Analysis>> analyse(const Source& source, const CompileOptions& options,
                                          const Target& target);

// The file that an `import` at this offset names.
std::optional<FileId> import_at(const Analysis& analysis, uint32_t offset);

// The editor's `import` that leads to the named file, perhaps through others.
std::optional<Span> import_of(const Analysis& analysis, std::string_view name);

}  // namespace kirc::editor

// Finding, reading and parsing the files that sources import.
#pragma once

#include <memory>

#include "compiler/kir/syntax.h"

namespace kirc::kir {

struct ParsedSources {
  std::vector<std::unique_ptr<syntax::File>> files;  // each once, and after those that it imports
  std::vector<Source> found;     // what `options.imports` lacked, but for the standard library
  bool lacks_an_import = false;  // it was reported
};

// Relative names are read from `folder`, or from the working folder when that is empty.
Result<ParsedSources> parse_with_imports(std::span<const Source> sources, const CompileOptions& options,
                                         SourceMap& source_map, Reporter& reporter,
                                         const std::string& folder = {});

// The file of the standard library that declares this function; empty when none does.
std::string_view standard_file_with(std::string_view function);

}  // namespace kirc::kir

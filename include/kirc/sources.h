// What a program's sources import, and which of their kernels are generic.
#pragma once

#include "kirc/compile.h"

namespace kirc {

// The options, with every file that the sources import added to `imports`. A compile with them reads no file,
// so later edits on disk do not change it. An import that fails is left for the compile to report. Relative
// names are read from `folder`, or from the working folder when that is empty.
KIRC_API Result<CompileOptions> with_imports(std::span<const Source> sources, CompileOptions options,
                                             const std::string& folder = {});

// The names that CompileOptions::instance can start with.
KIRC_API Result<std::vector<std::string>> generic_kernels(std::span<const Source> sources,
                                                          const CompileOptions& options);

struct PackagedSources {
  std::vector<Source> sources;
  CompileOptions options;
};

// What a package was made from.
KIRC_API Result<PackagedSources> sources_of_package(std::string_view package);

}  // namespace kirc

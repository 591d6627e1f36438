// The entry to the compiler for the CPU device. kirc/compile.h is the entry for everyone else.
#pragma once

#include "compiler/backends/host/program.h"

namespace kirc {

Result<std::unique_ptr<host::Program>> compile_for_host(std::span<const Source> sources,
                                                        const CompileOptions& options, bool checked);

}  // namespace kirc

// The CPU device's code, through the cache.
#pragma once

#include "compiler/backends/host/program.h"

namespace kirc::jit {

Result<std::unique_ptr<host::Program>> load_on_host(std::span<const Source> sources,
                                                    const CompileOptions& options, const host::Hooks& hooks,
                                                    bool checked);

}  // namespace kirc::jit

// PTX to a cubin, with the toolkit's ptxas and nvlink.
#pragma once

#include "compiler/support/target.h"
#include "compiler/toolkit/locate.h"

namespace kirc {

// Also links `options.link`.
Result<std::string> assemble(const std::string& ptx, const Target& target, const CompileOptions& options);

bool is_defined_by_driver(std::string_view function);

// The names of the functions that the PTX declares and does not define, less those that the driver supplies.
std::vector<std::string> undefined_functions(std::string_view ptx);

// "13.0"
Result<std::string> ptxas_version(const Located& ptxas);

}  // namespace kirc

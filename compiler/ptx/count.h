// The figures that PTX itself gives. They count instructions as written, not as often as they run.
#pragma once

#include "compiler/ptx/reader.h"
#include "kirc/ptx.h"

namespace kirc::ptx {

// Of the function's own body.
Figures count_instructions(const Function& function);

}  // namespace kirc::ptx

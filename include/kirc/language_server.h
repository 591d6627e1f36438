// What an editor asks about KIR, through the Language Server Protocol.
#pragma once

#include <cstdio>

#include "kirc/compile.h"

namespace kirc {

// Answers the messages of `input` on the descriptor `output`, until the editor says to exit. Of the options
// it reads `arch` and `import_folders`. A message that cannot be read is logged to standard error.
KIRC_API Status serve_editor(std::FILE* input, int output, const CompileOptions& options);

}  // namespace kirc

// CHECK directives, through LLVM's FileCheck library.
#pragma once

#include "runtime/testing/findings.h"
#include "runtime/testing/plan.h"

namespace kirc::regression {

// `subject` names the text in messages.
void check_patterns(const Source& source, const Case& test, std::string_view text, std::string_view subject,
                    Findings& findings);

}  // namespace kirc::regression

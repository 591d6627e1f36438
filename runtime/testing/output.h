// OUTPUT and ERROR: what a compile or a run says.
#pragma once

#include "runtime/testing/findings.h"
#include "runtime/testing/plan.h"

namespace kirc::regression {

// Each ERROR must match a diagnostic, and each error must be expected.
void check_errors(const Source& source, const Case& test, std::span<const Diagnostic> diagnostics,
                  Findings& findings);

// What the OUTPUT lines of a case say.
std::string expected_output(const Case& test);

// A diff; empty when they agree. Spaces at the end of a line make no difference.
std::string output_difference(std::string_view expected, std::string_view found);

// The source with new OUTPUT lines for some of its cases.
std::string rewrite_outputs(const Source& source, const std::map<const Case*, std::string>& outputs);

}  // namespace kirc::regression

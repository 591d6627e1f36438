// Limits on figures: `registers <= 32, no spills`.
#pragma once

#include "runtime/testing/directives.h"
#include "runtime/testing/findings.h"

namespace kirc::regression {

struct Budget {
  std::string kernel;  // empty for all
  std::string figure;
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

Result<std::vector<Budget>> parse_budgets(std::string_view text);

// `source` and `directive` place the messages.
void check_budgets(const Source& source, const Directive& directive, const Stats& stats, Findings& findings);

}  // namespace kirc::regression

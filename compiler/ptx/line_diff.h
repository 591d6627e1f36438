// The difference between two lists of lines.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace kirc::ptx {

using Match = std::pair<int, int>;  // a place in each list

// The lines that both lists share, in order. They are as many as can be unless the lists differ in thousands
// of lines; then a few are given up, so that the time stays in proportion to the length.
std::vector<Match> match_lines(std::span<const std::string> before, std::span<const std::string> after);

// The hunks of a unified diff, each headed by `title`. Empty when the lists are equal.
std::string unified_diff(std::span<const std::string> before, std::span<const std::string> after,
                         std::string_view title, bool colour);

}  // namespace kirc::ptx

// EXPECT: the values of an array after a run.
#pragma once

#include "kirc/named_arguments.h"

namespace kirc::regression {

// `expectation` is `NAME = VALUE`, with an optional `within 1e-6`. The error says where they differ.
Status check_values(std::string_view expectation, const NamedArguments& arguments);

}  // namespace kirc::regression

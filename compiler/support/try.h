// Passing errors up.
#pragma once

#include "kirc/result.h"

// Returns from the calling function when `expression`, a Status or Result, holds an error.
#define KIRC_CHECK(expression)                                                     \
  do {                                                                             \
    if (auto kirc_status = (expression); !kirc_status) return kirc_status.error(); \
  } while (false)

// The value of `expression`, a Result. Returns from the calling function when it holds an error.
#define KIRC_TRY(expression)                      \
  ({                                              \
    auto kirc_result = (expression);              \
    if (!kirc_result) return kirc_result.error(); \
    *std::move(kirc_result);                      \
  })

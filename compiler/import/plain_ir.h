// Plain IR is the small part of LLVM's language that Numba writes. LLVM and libNVVM take it without crashing,
// even when it is wrong, so it needs no child process. See support/contain.h.
#pragma once

#include <string_view>

namespace llvm {
class Module;
}

namespace kirc::importing {

struct TextSurvey {
  bool is_plain = true;
  int nesting = 0;  // of brackets, at the deepest
};

// Before the text is parsed.
TextSurvey survey_text(std::string_view text);

// What the text does not show: the sizes of values, address spaces, and the registers of inline PTX.
bool has_plain_values(llvm::Module& module);

}  // namespace kirc::importing

// LLVM's text changes from release to release. libNVVM reads that of LLVM 7, and front ends write their own.
#pragma once

#include <string>
#include <string_view>

namespace kirc::importing {

// The same module as LLVM 22 spells it, with each line where it was. What is not understood is left alone.
std::string respell(std::string_view text);

}  // namespace kirc::importing

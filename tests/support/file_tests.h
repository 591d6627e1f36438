// A file test is a .kir file that ends with commands and what they must print:
//
//   #$ run %s --grid 1 --block 2 out=zeros:2 --print out    the arguments of `kirc`; %s is the file
//   #> out = [0, 1]                                         the whole output, and "[exit 1]" after a failure
//   #? fma.rn.f32                                           or instead: text that the output must hold
//   #! .f64                                                 and text that it must not
//
// A `run` that names no device is tried on the CPU at -O0 and -O3, under --check, and on a GPU through both
// backends. A compile with #? or #! lines goes through both backends unless it names one.
// KIRC_UPDATE=1 rewrites the #> lines; expected values must still be worked out apart from kirc.
#pragma once

#include <string>

namespace kirc::test {

void register_file_tests(const std::string& folder);

}  // namespace kirc::test

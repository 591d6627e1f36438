// Ways to compile the same kernel for the same facts, of which only a clock can tell the best.
#pragma once

#include "compiler/facts/facts.h"

namespace kirc {

struct Tuning {
  std::string name;    // for CompileOptions::tuning; empty is the usual way
  Dim3 merged_blocks;  // one block does the work of this many, so the launch divides its grid by it
};

// What the second tier tries for `facts`, the likeliest first. A compile refuses one that does not suit the
// kernel's code.
std::vector<Tuning> tunings_for(const Facts& facts);

}  // namespace kirc

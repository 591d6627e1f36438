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

struct Merging {
  int count = 1;
  int axis = 0;
  bool are_neighbours = true;  // or evenly spread over the block
};

// What a tuning's name stands for.
struct TuningChoices {
  int unroll = 4;            // the most copies of an inner loop's body
  int whole_loop = 512;  // the most instructions of a loop that is unrolled entirely
  int flags = 0;
  Merging merging;
};

Result<TuningChoices> parse_tuning(std::string_view name);

}  // namespace kirc

// Ways to compile the same kernel for the same facts, of which only a clock can tell the best.
#pragma once

#include "compiler/facts/facts.h"

namespace kirc {

struct Tuning {
  std::string name;     // for CompileOptions::tuning; empty is the first tier's way
  Dim3 merged_threads;  // one thread does the work of this many, so the launch divides its block by it
};

// What the second tier tries for `facts`, the likeliest first. A compile refuses one that does not suit the
// kernel's code.
std::vector<Tuning> tunings_for(const Facts& facts);

// Marks the refusal of a variant that is not for this kernel, as opposed to a failure.
inline Error unsuited(Error reason) {
  reason.does_not_suit = true;
  return reason;
}

struct Merging {
  int count = 1;
  int axis = 0;
  bool are_neighbours = true;  // or evenly spread over the block
};

// What a tuning's name stands for. The sizes are in instructions, after unrolling.
struct TuningChoices {
  int whole_loop = 1024;  // the most for a loop that is unrolled entirely
  int inner_loop = 192;   // and for one that is unrolled a few times
  int copies = 4;         // the most of those times
  int near_copies = 4;    // or of a loop that walks along its arrays
  bool batches_divisions = false;
  bool takes_more_registers = false;
  Merging merging;

  // With facts an access takes fewer registers, so more can be under way.
  static TuningChoices with_facts() { return {.inner_loop = 384, .near_copies = 16}; }
};

// The name changes `usual`.
Result<TuningChoices> parse_tuning(std::string_view name, TuningChoices usual);

}  // namespace kirc

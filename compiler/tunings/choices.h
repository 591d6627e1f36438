#pragma once

namespace kirc {

// What a tuning may change about the optimiser's passes. The sizes are in instructions, after unrolling.
struct TuningChoices {
  int whole_loop = 1024;  // the most for a loop that is unrolled entirely
  int inner_loop = 192;   // and for one that is unrolled a few times
  int copies = 4;         // the most of those times
  int near_copies = 4;    // or of a loop that walks along its arrays
  bool batches_divisions = false;
};

}  // namespace kirc

#include "compiler/facts/tuning.h"

namespace kirc {

std::vector<Tuning> tunings_for(const Facts& /*facts*/) { return {Tuning{}, Tuning{"unroll=16"}}; }

}  // namespace kirc

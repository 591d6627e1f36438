// Neither backend writes PTX's `red`, the atomic update that gives no result.
#pragma once

#include <string>

namespace kirc {

// Turns each `atom` whose result is unused into `red`, which does not wait for an answer. ptxas does that
// itself only in code that will not be linked.
std::string use_reductions(std::string ptx);

}  // namespace kirc

// The proof that the threads of a block keep to their own data between barriers.
#pragma once

#include "kirc/types.h"

namespace llvm {
class Function;
}

namespace kirc {

// False only if it is proved that, between two barriers, no thread of such a block reads what another writes.
// Its barriers must all be the block's.
bool threads_may_exchange_data(llvm::Function& kernel, const Dim3& block);

}  // namespace kirc

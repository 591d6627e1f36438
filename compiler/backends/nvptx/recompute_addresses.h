#pragma once

namespace llvm {
class Function;
}

namespace kirc {

// Works an address out again in a later block, rather than keep it in registers until then. It must follow
// the last pass that shares equal instructions.
bool recompute_addresses(llvm::Function& function);

}  // namespace kirc

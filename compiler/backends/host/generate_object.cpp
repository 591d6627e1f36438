#include "compiler/backends/host/generate_object.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/PassInfo.h>

#include "compiler/backends/own_pass.h"
#include "compiler/passes/long_functions.h"

namespace kirc::host {
namespace {

class BoundedPasses final : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    const llvm::PassInfo* known = llvm::Pass::lookupPassInfo(pass->getPassID());
    const llvm::StringRef name = known != nullptr ? known->getPassArgument() : "";
    // A guard's other way out never returns. So this pass would move a sum below all the guards of its terms,
    // which would then have to be kept.
    if (name == "machine-sink") {
      delete pass;
      return;
    }
    PassManager::add(pass);
    if (name == "codegenprepare") PassManager::add(new OwnPass(cut_long_blocks, /*keeps_blocks=*/false));
  }
};

}  // namespace

Result<std::string> generate_object(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  BoundedPasses passes;
  llvm::MCContext* context = nullptr;
  if (machine.addPassesToEmitMC(passes, context, stream))
    return Error(ErrorKind::Internal, "internal error: LLVM cannot write object files for this processor");
  passes.run(module);
  return std::string(object);
}

}  // namespace kirc::host

#include "compiler/support/parameter_attributes.h"

namespace kirc {

ParameterAttributes::~ParameterAttributes() {
  llvm::LLVMContext& context = function_.getContext();
  const llvm::AttributeList old = function_.getAttributes();
  std::vector<llvm::AttributeSet> all;
  all.reserve(added_.size());
  for (const auto& [at, added] : llvm::enumerate(added_))
    all.push_back(old.getParamAttrs(at).addAttributes(context, llvm::AttributeSet::get(context, added)));
  function_.setAttributes(llvm::AttributeList::get(context, old.getFnAttrs(), old.getRetAttrs(), all));
}

}  // namespace kirc

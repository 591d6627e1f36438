#include "compiler/backends/nvvm/nvvm_metadata.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Function.h>

#include "compiler/support/text.h"

namespace kirc {

std::string nvvm_string(llvm::StringRef text) {
  std::string escaped;
  for (const char c : text)
    escaped +=
        llvm::isPrint(c) && c != '"' && c != '\\' ? cat(c) : '\\' + llvm::toHex(llvm::StringRef(&c, 1));
  return cat('"', escaped, '"');
}

std::string NvvmMetadata::add(std::string body) {
  bodies_.push_back(std::move(body));
  return cat('!', bodies_.size() - 1);
}

void NvvmMetadata::annotate_kernel(const llvm::Function& kernel, const std::string& reference) {
  const auto annotate = [&](const std::string& key, llvm::StringRef value) {
    annotations_.push_back(add(cat("!{", reference, ", !\"", key, "\", i32 ", value.str(), '}')));
  };
  annotate("kernel", "1");
  for (const std::string key :
       {"reqntid", "maxntid", "minctasm", "maxnreg", "maxclusterrank", "cluster_dim"}) {
    if (!kernel.hasFnAttribute("nvvm." + key)) continue;
    char axis = 'x';
    for (const llvm::StringRef value :
         llvm::split(kernel.getFnAttribute("nvvm." + key).getValueAsString(), ',')) {
      if (key == "maxclusterrank")
        annotate("cluster_max_blocks", value);
      else if (key == "cluster_dim")
        annotate(cat(key, '_', axis++), value);
      else
        annotate(key.ends_with("ntid") ? key + axis++ : key, value);
    }
  }
}

std::string NvvmMetadata::name_of(const llvm::MDNode* node) {
  const auto [entry, is_new] = numbers_.try_emplace(node, bodies_.size());
  const size_t number = entry->second;
  if (is_new) {
    add("");
    std::string body = body_of(node);
    bodies_[number] = std::move(body);
  }
  return cat('!', number);
}

std::string NvvmMetadata::body_of(const llvm::MDNode* node) {
  if (const auto* location = llvm::dyn_cast<llvm::DILocation>(node)) {
    return cat("!DILocation(line: ", location->getLine(), ", column: ", location->getColumn(),
               ", scope: ", name_of(location->getScope()),
               location->getInlinedAt() != nullptr ? ", inlinedAt: " + name_of(location->getInlinedAt()) : "",
               ')');
  }
  if (const auto* file = llvm::dyn_cast<llvm::DIFile>(node)) {
    return cat("!DIFile(filename: ", nvvm_string(file->getFilename()),
               ", directory: ", nvvm_string(file->getDirectory()), ')');
  }
  if (const auto* block = llvm::dyn_cast<llvm::DILexicalBlockBase>(node)) {
    const std::string scope = name_of(block->getScope());
    return cat("!DILexicalBlockFile(scope: ", scope, ", file: ", name_of(block->getFile()),
               ", discriminator: 0)");
  }
  if (const auto* unit = llvm::dyn_cast<llvm::DICompileUnit>(node)) {
    return cat(
        "distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: ", name_of(unit->getFile()),
        ", producer: \"kirc\", isOptimized: true, runtimeVersion: 0, emissionKind: DebugDirectivesOnly)");
  }
  if (const auto* function = llvm::dyn_cast<llvm::DISubprogram>(node)) {
    const std::string file = name_of(function->getFile());
    if (compile_unit_.empty()) compile_unit_ = name_of(function->getUnit());  // one serves all modules
    return cat("distinct !DISubprogram(name: ", nvvm_string(function->getName()),
               ", linkageName: ", nvvm_string(function->getName()), ", scope: ", file, ", file: ", file,
               ", line: ", function->getLine(), ", type: !DISubroutineType(types: !{}), isLocal: false",
               ", isDefinition: true, scopeLine: ", function->getLine(),
               ", isOptimized: true, unit: ", compile_unit_, ')');
  }
  const auto operand_text = [&](const llvm::Metadata* operand) {
    if (const auto* text = llvm::dyn_cast<llvm::MDString>(operand))
      return '!' + nvvm_string(text->getString());
    if (const auto* number = llvm::mdconst::dyn_extract<llvm::ConstantInt>(operand))
      return cat("i32 ", number->getZExtValue());
    return name_of(llvm::cast<llvm::MDNode>(operand));
  };
  return cat(node->isDistinct() ? "distinct !{" : "!{", join(node->operands(), ", ", operand_text), '}');
}

std::string NvvmMetadata::text() const {
  const size_t own = bodies_.size();
  std::string text =
      cat("!nvvmir.version = !{!", own, "}\n!nvvm.annotations = !{", join(annotations_, ", "), "}\n");
  if (!compile_unit_.empty())
    text += cat("!llvm.dbg.cu = !{", compile_unit_, "}\n!llvm.module.flags = !{!", own + 1, "}\n");
  for (size_t number = 0; number < own; ++number) text += cat('!', number, " = ", bodies_[number], '\n');
  if (compile_unit_.empty()) return cat(text, '!', own, " = !{i32 2, i32 0}\n");
  return cat(text, '!', own, " = !{i32 2, i32 0, i32 3, i32 1}\n!", own + 1,
             " = !{i32 1, !\"Debug Info Version\", i32 3}\n");
}

}  // namespace kirc

#include <filesystem>

#include "compiler/support/llvm_guard.h"
#include "compiler/support/target.h"
#include "compiler/support/try.h"
#include "compiler/toolkit/locate.h"
#include "runtime/jit/archive.h"
#include "runtime/jit/cache.h"

namespace kirc {
namespace jit {
namespace {

std::string path_of(Component component, const CompileOptions& options) {
  const Result<Target> target = find_target(options.arch);
  const Result<Located> located = locate(component, options.toolkit, target ? target->sm : 0);
  return located ? located->path : "";
}

// The toolkit's programs that this compile is sure to run.
std::vector<std::string> tool_identities(const CompileOptions& options, Stage stage) {
  std::vector<std::string> identities;
  if (options.backend == Backend::Nvvm && stage >= Stage::Ptx)
    identities.push_back(file_identity(path_of(Component::Libnvvm, options)));
  if (stage == Stage::Cubin) {
    std::filesystem::path ptxas = path_of(Component::Ptxas, options);
    identities.push_back(file_identity(ptxas));
    identities.push_back(file_identity(ptxas.replace_filename("nvlink")));
  }
  return identities;
}

}  // namespace

std::string libdevice_identity(const CompileOptions& options) {
  return file_identity(path_of(Component::Libdevice, options));
}

}  // namespace jit

// The entry names its libdevice, rather than the key, so that a kernel that needs none starts no search.
Result<Compiled> compile_cached(std::span<const Source> sources, const CompileOptions& options, Stage stage) {
  return guard_llvm([&]() -> Result<Compiled> {
    const jit::CacheSlot slot(jit::encode("compile", sources, jit::to_named_options(options), stage,
                                          jit::tool_identities(options, stage)));
    Compiled compiled;
    const bool is_found = slot.find([&](std::string_view entry) {
      std::string libdevice;
      compiled = {};
      return jit::decode(entry, compiled, libdevice) &&
             (!compiled.uses_libdevice || libdevice == jit::libdevice_identity(options));
    });
    if (is_found) return compiled;
    compiled = KIRC_TRY(compile(sources, options, stage));
    slot.store(jit::encode(compiled, compiled.uses_libdevice ? jit::libdevice_identity(options) : ""));
    return compiled;
  });
}

}  // namespace kirc

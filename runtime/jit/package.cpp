#include "runtime/jit/package.h"

#include <unistd.h>

#include "compiler/support/llvm_guard.h"
#include "compiler/support/target.h"
#include "compiler/support/try.h"
#include "kirc/cache.h"
#include "kirc/sources.h"
#include "runtime/jit/archive.h"

namespace kirc {
namespace {

constexpr std::string_view any_header = "kirc package ";

std::string header_of(int format) { return cat(any_header, format, '\n'); }

}  // namespace

Result<std::string> make_package(std::span<const Source> sources, const CompileOptions& options,
                                 std::span<const std::string> archs) {
  return guard_llvm([&]() -> Result<std::string> {
    const CompileOptions whole = KIRC_TRY(with_imports(sources, options));
    CompileOptions unlinked = whole;
    unlinked.link.clear();
    if (archs.empty()) {
      if (unlinked.arch.empty()) unlinked.arch = "sm_90";  // it has every feature of the language
      KIRC_CHECK(compile_cached(sources, unlinked, Stage::Llvm));
    }
    std::map<std::string, Compiled> ptx;
    for (const std::string& arch : archs) {
      unlinked.arch = KIRC_TRY(find_target(arch)).name;
      ptx[unlinked.arch] = KIRC_TRY(compile_cached(sources, unlinked));
    }
    jit::NamedOptions named = jit::to_named_options(whole);
    named.erase("arch");
    const std::string header = header_of(encoding::newest_format);
    return cat(header, jit::seal(header, jit::encode(sources, named, ptx)));
  });
}

Result<PackagedSources> sources_of_package(std::string_view package) {
  return guard_llvm([&]() -> Result<PackagedSources> {
    jit::Package read = KIRC_TRY(jit::read_package(package));
    return PackagedSources{std::move(read.sources), std::move(read.options)};
  });
}

Result<jit::Package> jit::read_package(std::string_view bytes) {
  const auto refusal = [](std::string message) { return Error(ErrorKind::Input, std::move(message)); };
  if (!bytes.starts_with(any_header)) return refusal("this is not a kirc package");
  const std::string too_new = cat("the package was made by a newer kirc than ", version());
  int format = encoding::newest_format;
  while (format > 1 && !bytes.starts_with(header_of(format))) --format;
  const std::string header = header_of(format);
  if (!bytes.starts_with(header) && bytes.size() >= header.size()) return refusal(too_new);
  const auto content = unseal(header, bytes.substr(std::min(header.size(), bytes.size())));
  Package package;
  NamedOptions named;
  encoding::Reader reader(content.value_or(""), format);
  reader.read(package.sources);
  reader.read(named);
  reader.read(package.ptx);
  if (!reader.read_everything()) return refusal("the package is cut off or damaged");
  const std::optional<CompileOptions> options = from_named_options(named);
  if (!options) return refusal(too_new);
  package.options = *options;
  auto& [libdevice, libnvvm, ptxas] = package.options.toolkit;
  for (std::string* path : {&libdevice, &libnvvm, &ptxas}) {
    if (::access(path->c_str(), F_OK) != 0) path->clear();
  }
  return package;
}

}  // namespace kirc

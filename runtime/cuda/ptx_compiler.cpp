#include "runtime/cuda/ptx_compiler.h"

#include <dlfcn.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>

#include <filesystem>

#include "compiler/support/text.h"
#include "runtime/cuda/driver.h"

namespace kirc::cuda {
namespace {

// Each gives 0 for success.
struct PtxCompiler {
  int (*create)(void** job, size_t size, const char* ptx);
  int (*destroy)(void** job);
  int (*compile)(void* job, int count, const char* const* flags);
  int (*cubin_size)(void* job, size_t* size);
  int (*cubin)(void* job, char* bytes);
  int (*log_size)(void* job, size_t* size);
  int (*log)(void* job, char* text);
  int (*ask_to_cancel)(void* job, int (*ask)(void* payload, void*), void* payload);  // may be null
};

// Only the copy beside libcuda is sure to be of the same driver.
std::optional<PtxCompiler> load() {
  const auto path =
      std::filesystem::path(loaded_driver().path).replace_filename("libnvidia-ptxjitcompiler.so.1");
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(::dlsym(library, cat("nvPTXCompiler", name).c_str()));
    return function != nullptr;
  };
  PtxCompiler api{};
  find(api.ask_to_cancel, "SetFlowCallback");
  const bool is_whole = find(api.create, "Create") && find(api.destroy, "Destroy") &&
                        find(api.compile, "Compile") && find(api.cubin_size, "GetCompiledProgramSize") &&
                        find(api.cubin, "GetCompiledProgram") && find(api.log_size, "GetErrorLogSize") &&
                        find(api.log, "GetErrorLog");
  return is_whole ? std::optional(api) : std::nullopt;
}

const std::optional<PtxCompiler>& ptx_compiler() {
  static const std::optional<PtxCompiler> api = load();
  return api;
}

// PTX for sm_90a and its like is assembled for that very target.
std::string target_for(llvm::StringRef ptx, int capability) {
  const llvm::StringRef own = llvm::getToken(ptx.split("\n.target").second, " \t\r\n,").first;
  return own.starts_with("sm_") && llvm::isAlpha(own.back()) ? own.str() : cat("sm_", capability);
}

}  // namespace

bool has_ptx_compiler() { return ptx_compiler().has_value(); }

Result<std::string> compile_ptx(const std::string& ptx, int capability, const CompileOptions& options,
                                llvm::function_ref<bool()> is_cancelled) {
  const PtxCompiler& api = ptx_compiler().value();  // NOLINT(bugprone-unchecked-optional-access)
  void* job = nullptr;
  if (const int code = api.create(&job, ptx.size(), ptx.c_str()))
    return Error(ErrorKind::Device, cat("the driver's assembler does not start (error ", code, ')'));
  const llvm::scope_exit destroy([&] { api.destroy(&job); });
  const auto read = [&](auto size_of, auto copy) {
    size_t size = 0;
    std::string bytes(size_of(job, &size) == 0 ? size : 0, '\0');
    return bytes.empty() || copy(job, bytes.data()) == 0 ? bytes : std::string();
  };
  if (is_cancelled && api.ask_to_cancel != nullptr) {
    const auto ask = [](void* test, void*) {
      return (*static_cast<decltype(is_cancelled)*>(test))() ? 1 : 0;
    };
    api.ask_to_cancel(job, ask, &is_cancelled);
  }
  const std::string target = "--gpu-name=" + target_for(ptx, capability);
  const std::array flags{target.c_str(), "--generate-line-info"};
  const int code = api.compile(job, options.lineinfo || options.debug ? 2 : 1, flags.data());
  if (std::string cubin = code == 0 ? read(api.cubin_size, api.cubin) : ""; !cubin.empty()) return cubin;
  return Error(ErrorKind::Device, cat("the driver cannot assemble the PTX (error ", code, ")\n",
                                      llvm::StringRef(read(api.log_size, api.log)).trim().str()));
}

}  // namespace kirc::cuda

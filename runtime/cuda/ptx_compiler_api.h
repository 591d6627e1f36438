// NVIDIA's PTX Compiler API, which newer drivers serve from the library that holds their assembler. It needs
// no context. tools/assembler uses this too, so it leans on nothing else of kirc's.
#pragma once

#include <dlfcn.h>

#include <optional>
#include <span>
#include <string>

namespace kirc::cuda {

class PtxCompiler {
 public:
  static std::optional<PtxCompiler> load(const char* path) {
    void* library = ::dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const auto find = [&]<class Function>(Function*& function, const std::string& name) {
      function = reinterpret_cast<Function*>(::dlsym(library, ("nvPTXCompiler" + name).c_str()));
      return function != nullptr;
    };
    PtxCompiler api{};
    const bool is_whole = library != nullptr && find(api.create_, "Create") &&
                          find(api.destroy_, "Destroy") && find(api.compile_, "Compile") &&
                          find(api.cubin_size_, "GetCompiledProgramSize") &&
                          find(api.cubin_, "GetCompiledProgram") && find(api.log_size_, "GetErrorLogSize") &&
                          find(api.log_, "GetErrorLog");
    return is_whole ? std::optional(api) : std::nullopt;
  }

  // A cubin, or else a text that says why there is none.
  std::string compile(const std::string& ptx, std::span<const char* const> flags) const {
    void* job = nullptr;
    int code = create_(&job, ptx.size(), ptx.c_str());
    if (code != 0) return "error " + std::to_string(code);
    code = compile_(job, static_cast<int>(flags.size()), flags.data());
    size_t size = 0;
    (code == 0 ? cubin_size_ : log_size_)(job, &size);
    std::string answer(size, '\0');
    if (size > 0) (code == 0 ? cubin_ : log_)(job, answer.data());
    destroy_(&job);
    return code == 0 ? answer : "error " + std::to_string(code) + '\n' + answer;
  }

 private:
  // Each gives 0 for success.
  int (*create_)(void** job, size_t size, const char* ptx);
  int (*destroy_)(void** job);
  int (*compile_)(void* job, int count, const char* const* flags);
  int (*cubin_size_)(void* job, size_t* size);
  int (*cubin_)(void* job, char* bytes);
  int (*log_size_)(void* job, size_t* size);
  int (*log_)(void* job, char* text);
};

}  // namespace kirc::cuda

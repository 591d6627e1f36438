// A stand-in for the library in which newer drivers serve the PTX Compiler API. A test puts it beside a copy
// of the fake driver. Its cubin is an ELF header with its flags and the PTX behind it.
// With FAKE_ENDLESS_COMPILES it never finishes, and adds the number of its process to that file.
// NOLINTBEGIN(readability-*): NVIDIA's names
#include <elf.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <string>

namespace {

struct Job {
  std::string ptx;
  std::string cubin = std::string(ELFMAG).append(sizeof(Elf64_Ehdr) - SELFMAG, '\0');
};

std::atomic<int> compiles = 0;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int fake_compiles() { return compiles; }

int nvPTXCompilerCreate(Job** job, size_t size, const char* ptx) { return *job = new Job{{ptx, size}}, 0; }
int nvPTXCompilerDestroy(Job** job) { return delete *job, 0; }

int nvPTXCompilerCompile(Job* job, int count, const char* const* flags) {
  if (const char* file = std::getenv("FAKE_ENDLESS_COMPILES")) {
    std::ofstream(file, std::ios::app) << ::getpid() << '\n';
    for (;;) ::pause();
  }
  for (int at = 0; at < count; ++at) job->cubin.append("// ").append(flags[at]).append("\n");
  job->cubin += job->ptx;
  ++compiles;
  return 0;
}

int nvPTXCompilerGetCompiledProgramSize(Job* job, size_t* size) { return *size = job->cubin.size(), 0; }
int nvPTXCompilerGetCompiledProgram(Job* job, char* bytes) {
  return job->cubin.copy(bytes, job->cubin.size()), 0;
}
int nvPTXCompilerGetErrorLogSize(Job*, size_t* size) { return *size = 0, 0; }
int nvPTXCompilerGetErrorLog(Job*, char*) { return 0; }

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-*)

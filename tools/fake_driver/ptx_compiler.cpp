// A stand-in for the library in which newer drivers serve the PTX Compiler API. A test puts it beside a copy
// of the fake driver. Its cubin is an ELF header with its flags and the PTX behind it.
// NOLINTBEGIN(readability-*): NVIDIA's names
#include <elf.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>

namespace {

struct Job {
  std::string ptx;
  std::string cubin = std::string(ELFMAG).append(sizeof(Elf64_Ehdr) - SELFMAG, '\0');
  int (*is_cancelled)(void*, void*) = nullptr;
  void* payload = nullptr;
};

std::atomic<int> compiles = 0;
std::atomic<int> under_way = 0;
std::atomic<bool> is_endless = false;

// The real one crashes then.
struct EndOfProcess {
  ~EndOfProcess() {
    if (under_way > 0) std::puts("destroyed while it compiles");
  }
} const end_of_process;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int fake_compiles() { return compiles; }
int fake_compiles_under_way() { return under_way; }
// Those that can be cancelled then go on until they are.
void fake_compile_endlessly() { is_endless = true; }

int nvPTXCompilerCreate(Job** job, size_t size, const char* ptx) { return *job = new Job{{ptx, size}}, 0; }
int nvPTXCompilerDestroy(Job** job) { return delete *job, 0; }

int nvPTXCompilerSetFlowCallback(Job* job, int (*is_cancelled)(void*, void*), void* payload) {
  job->is_cancelled = is_cancelled;
  job->payload = payload;
  return 0;
}

int nvPTXCompilerCompile(Job* job, int count, const char* const* flags) {
  constexpr int cancelled = 9;
  if (is_endless && job->is_cancelled != nullptr) {
    ++under_way;
    while (job->is_cancelled(job->payload, nullptr) == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    --under_way;
    return cancelled;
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

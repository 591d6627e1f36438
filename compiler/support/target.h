// GPU architectures and the PTX versions that they need.
#pragma once

#include <string>
#include <string_view>

#include "kirc/result.h"

namespace kirc {

struct Target {
  std::string_view name;  // "sm_90a"
  int sm;                 // 90
  int min_ptx;            // 80 for PTX 8.0
};

constexpr std::string_view default_arch = "sm_75";

// Also takes the spelling compute_90. An empty name gives the default.
Result<Target> find_target(std::string_view name);

// The newest plain target that a GPU of this compute capability (90 for 9.0) runs, and that needs no PTX
// newer than `max_ptx`.
Result<Target> target_for_device(int capability, int max_ptx);

// "8.3" for 83.
std::string ptx_version_text(int version);

// From its .version line; 0 when it has none.
int ptx_version_of(std::string_view ptx);

// The newest PTX that a CUDA release (13000 for 13.0) reads and writes.
int ptx_version_for_cuda(int cuda_version);
// The first CUDA release that has a PTX version, as "12.4".
std::string cuda_release_for_ptx(int ptx_version);

}  // namespace kirc

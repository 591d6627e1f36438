// For a host that loads its own code and keeps its own contexts, as Numba does. All of this works in the
// context that is current on the calling thread.
#pragma once

#include "kirc/device.h"

namespace kirc {

// Null when there is none, or no driver.
KIRC_API void* current_cuda_context();

// The PTX version that came with a CUDA release: 84 for 12040.
KIRC_API int newest_ptx_version(int cuda_version);

// A cubin for the current GPU, from the cache or the driver. It often needs fewer registers than what a
// linker makes of the same PTX. Nothing if the PTX must be linked or is for another GPU, or the driver is too
// old.
KIRC_API Result<std::optional<std::string>> assemble_whole_program(const std::string& ptx, int capability);

// Launches a CUfunction or CUkernel. Each parameter is the low bytes of one slot; nothing checks them.
KIRC_API Status launch_cuda_function(void* function, const Launch& launch, bool cooperative,
                                     std::span<const uint64_t> slots);

// Variants of a kernel whose generic code the host has loaded itself. They belong to the context that was
// current when this was made, which must outlive it. It must outlive a graph that holds one of its launches.
class KIRC_API CudaVariants {
 public:
  virtual ~CudaVariants() = default;
  // Starts to compile, on another thread, what such a launch would need.
  virtual void expect(const Launch& launch, std::span<const uint64_t> slots) = 0;
  // False when the host should launch the generic code. The first launch never waits for a compile.
  bool launch(const Launch& launch, std::span<const uint64_t> slots) {
    const Result<bool> outcome = try_launch(launch, slots);
    return outcome && *outcome;
  }
  // The same, but under KIRC_TIERS=force a variant that does not compile or load is an error.
  virtual Result<bool> try_launch(const Launch& launch, std::span<const uint64_t> slots) = 0;
  virtual Specialisation specialisation() const = 0;
  // Lets variants take as much local memory as the generic code. Until then they take only what the context
  // holds already.
  virtual void set_generic(const KernelResources& resources) = 0;
};

// For the one kernel of NVVM IR that `options.signatures` declares. Null when the options allow no variants.
KIRC_API Result<std::unique_ptr<CudaVariants>> make_cuda_variants(std::vector<Source> sources,
                                                                  const CompileOptions& options);

// Work that `then` is given from now on starts after all that `first` holds now.
KIRC_API Status order_cuda_streams(StreamRef first, StreamRef then);

// Whether the stream and the default stream do not wait for each other by themselves.
KIRC_API bool is_non_blocking(StreamRef stream);

// Whether the stream's work is being captured in a CUDA graph.
KIRC_API bool is_capturing(StreamRef stream);

}  // namespace kirc

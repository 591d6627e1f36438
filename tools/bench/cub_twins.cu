// CUB's whole-array sum and scan, for cub_times.py. With no scratch memory each only says how much it needs.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

extern "C" int cub_total(void* scratch, size_t* bytes, const float* x, float* out, int count) {
  return cub::DeviceReduce::Sum(scratch, *bytes, x, out, count);
}

extern "C" int cub_scan(void* scratch, size_t* bytes, const unsigned* x, unsigned* out, int count) {
  return cub::DeviceScan::InclusiveSum(scratch, *bytes, x, out, count);
}

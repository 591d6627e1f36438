/* Launches a kernel that was compiled with the program, on the first GPU, or on the CPU where there is none.
 */
#include <kirc/kirc.h>
#include <stdio.h>
#include <stdlib.h>

#include "saxpy_kernels.h"

static void check(kirc_error* error) {
  if (error == NULL) return;
  fputs(kirc_error_text(error), stderr);
  kirc_error_free(error);
  exit(1);
}

int main(void) {
  float values[1000];
  const int64_t count = sizeof values / sizeof values[0];
  for (int at = 0; at < count; ++at) values[at] = (float)at;

  kirc_device* device;
  kirc_module* module;
  kirc_kernel* saxpy;
  check(kirc_open_default_device(&device));
  check(kirc_load_package(device, saxpy_kernels, sizeof saxpy_kernels, &module));
  check(kirc_module_kernel(module, "saxpy", &saxpy));

  kirc_buffer* x;
  kirc_buffer* y;
  check(kirc_allocate(device, sizeof values, &x));
  check(kirc_allocate(device, sizeof values, &y));
  check(kirc_buffer_write(x, values, sizeof values));
  check(kirc_buffer_write(y, values, sizeof values));

  const float a = 2;
  const kirc_argument arguments[] = {kirc_value(KIRC_F32, &a),
                                     kirc_array(KIRC_F32, kirc_buffer_data(x), 1, &count),
                                     kirc_array(KIRC_F32, kirc_buffer_data(y), 1, &count)};
  const kirc_launch_shape shape = {.grid = {4, 1, 1}, .block = {256, 1, 1}};
  check(kirc_launch(saxpy, &shape, arguments, 3));
  check(kirc_buffer_read(y, values, sizeof values));

  int wrong = 0;
  for (int at = 0; at < count; ++at) wrong += values[at] != (float)(3 * at);
  printf("saxpy is %s on %s\n", wrong == 0 ? "right" : "WRONG", kirc_device_name(device));

  kirc_buffer_free(x);
  kirc_buffer_free(y);
  kirc_kernel_free(saxpy);
  kirc_module_free(module);
  kirc_device_free(device);
  return wrong == 0 ? 0 : 1;
}

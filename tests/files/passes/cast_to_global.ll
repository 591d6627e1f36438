; COMPILE: --passes cast-to-global

; CHECK-LABEL: @kernel(
; CHECK-NEXT: [[GLOBAL:%.*]] = addrspacecast ptr %out to ptr addrspace(1)
; CHECK-NEXT: [[OUT:%.*]] = addrspacecast ptr addrspace(1) [[GLOBAL]] to ptr
; CHECK-NEXT: store i32 1, ptr [[OUT]]
define ptx_kernel void @kernel(ptr %out) {
  store i32 1, ptr %out
  ret void
}

; Its caller may pass shared memory.
; CHECK-LABEL: @device_function(
; CHECK-NEXT: store i32 1, ptr %out
define void @device_function(ptr %out) {
  store i32 1, ptr %out
  ret void
}

; COMPILE: --passes keep-lane-order

@s = addrspace(3) global [256 x float] undef

; The load gets an offset of 0 that no compiler can see through.
; CHECK-LABEL: @reads_the_next_lane(
; CHECK: [[ZERO:%.*]] = call i32 asm "shr.u32
; CHECK: [[AT:%.*]] = getelementptr float, ptr addrspace(3) %other, i32 [[ZERO]]
; CHECK: load float, ptr addrspace(3) [[AT]]
define ptx_kernel void @reads_the_next_lane(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %own = getelementptr float, ptr addrspace(3) @s, i32 %t
  store float 1.0, ptr addrspace(3) %own
  %other = getelementptr float, ptr addrspace(3) %own, i32 1
  %value = load float, ptr addrspace(3) %other
  store float %value, ptr %out
  ret void
}

; CHECK-LABEL: @reads_what_no_lane_writes(
; CHECK: load float, ptr addrspace(3) %other
define ptx_kernel void @reads_what_no_lane_writes(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %own = getelementptr float, ptr addrspace(3) @s, i32 %t
  store float 1.0, ptr addrspace(3) %own
  %other = getelementptr float, ptr addrspace(3) %own, i32 128
  %value = load float, ptr addrspace(3) %other
  store float %value, ptr %out
  ret void
}

; CHECK-LABEL: @has_a_barrier(
; CHECK: load float, ptr addrspace(3) %other
define ptx_kernel void @has_a_barrier(ptr %out) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %own = getelementptr float, ptr addrspace(3) @s, i32 %t
  store float 1.0, ptr addrspace(3) %own
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %other = getelementptr float, ptr addrspace(3) %own, i32 1
  %value = load float, ptr addrspace(3) %other
  store float %value, ptr %out
  ret void
}

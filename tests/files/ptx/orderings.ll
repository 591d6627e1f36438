; An atomic keeps its ordering and its scope.

define ptx_kernel void @relaxed(ptr %p) {
  atomicrmw add ptr %p, i32 1 monotonic
  ret void
}

; LLVM would make NVVM's own atomics sequentially consistent.
declare float @llvm.nvvm.atomic.load.add.f32.p0f32(float*, float)
define ptx_kernel void @of_nvvm(ptr %p) {
  call float @llvm.nvvm.atomic.load.add.f32.p0f32(ptr %p, float 1.0)
  call float @llvm.nvvm.atomic.load.add.f32.p0f32(ptr %p, float 2.0)
  ret void
}

define ptx_kernel void @release(ptr %p) {
  atomicrmw add ptr %p, i32 1 syncscope("device") release
  ret void
}

define ptx_kernel void @acquire(ptr %p) {
  atomicrmw sub ptr %p, i64 1 syncscope("block") acquire
  ret void
}

define ptx_kernel void @in_order(ptr %p) {
  atomicrmw xchg ptr %p, i32 1 seq_cst
  ret void
}

define ptx_kernel void @claim(ptr %p) {
  cmpxchg ptr %p, i32 0, i32 1 monotonic acquire
  ret void
}

define ptx_kernel void @pass_on(ptr %p, ptr %q) {
  %seen = load atomic i32, ptr %p syncscope("device") acquire, align 4
  store atomic i32 %seen, ptr %q release, align 4
  ret void
}

define ptx_kernel void @within_a_wider_store(ptr %p) {
  store i64 0, ptr %p
  store atomic i32 1, ptr %p monotonic, align 4
  ret void
}

define ptx_kernel void @fences(ptr %p) {
  fence syncscope("singlethread") seq_cst
  store i32 1, ptr %p
  fence syncscope("cluster") acq_rel
  ret void
}

; COMPILE: --arch sm_80
; CHECK-LABEL: .entry relaxed
; CHECK-NOT: fence
; CHECK: red.global.add.u32
; CHECK-LABEL: .entry of_nvvm
; CHECK-COUNT-2: red.global.add.f32
; CHECK-LABEL: .entry release
; CHECK: fence.acq_rel.gpu
; CHECK: red.global.add.u32
; CHECK-NOT: fence
; CHECK-LABEL: .entry acquire
; CHECK-NOT: fence
; CHECK: atom.cta.global.add.u64
; CHECK: fence.acq_rel.cta
; CHECK-LABEL: .entry in_order
; CHECK: fence.sc.sys
; CHECK: atom.sys.global.exch.b32
; CHECK: fence.acq_rel.sys
; CHECK-LABEL: .entry claim
; CHECK: atom.acquire.sys.global.cas.b32
; CHECK-LABEL: .entry pass_on
; CHECK: ld.acquire.gpu
; CHECK: st.release.sys
; CHECK-LABEL: .entry within_a_wider_store
; CHECK: st.relaxed.sys
; CHECK-LABEL: .entry fences
; CHECK-NOT: fence.
; CHECK: st.global
; CHECK: fence.acq_rel.gpu

; COMPILE: --arch sm_80 --backend nvvm
; CHECK-LABEL: .entry release
; CHECK: fence.acq_rel.gpu
; CHECK: red.global.add.u32
; CHECK-LABEL: .entry in_order
; CHECK: fence.sc.sys
; CHECK: atom.sys.exch.b32
; CHECK: fence.acq_rel.sys
; CHECK-LABEL: .entry claim
; CHECK: atom.sys.cas.b32
; CHECK: fence.acq_rel.sys
; CHECK-LABEL: .entry pass_on
; CHECK: ld.volatile
; CHECK: fence.acq_rel.gpu
; CHECK: fence.acq_rel.sys
; CHECK: st.volatile

; COMPILE: --arch sm_60
; CHECK-LABEL: .entry in_order
; CHECK: membar.sys
; CHECK: atom.sys.global.exch.b32
; CHECK: membar.sys
; CHECK-LABEL: .entry claim
; CHECK: atom.sys.global.cas.b32
; CHECK: membar.sys
; CHECK-LABEL: .entry pass_on
; CHECK: ld.volatile
; CHECK: membar.gl
; CHECK: membar.sys
; CHECK: st.volatile

; COMPILE: --arch sm_50
; CHECK-LABEL: .entry acquire
; CHECK: atom.global.add.u64
; CHECK: membar.cta

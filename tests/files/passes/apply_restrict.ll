; COMPILE: --passes apply-restrict

; CHECK: @alone(ptr noalias readonly "kirc-restrict" %x, ptr noalias "kirc-restrict" %out, ptr %other)
define ptx_kernel void @alone(ptr "kirc-restrict" %x, ptr "kirc-restrict" %out, ptr %other) {
  %value = load i32, ptr %x
  store i32 %value, ptr %out
  store i32 %value, ptr %other
  ret void
}

; Across the barrier, another thread may write %out.
; CHECK: @together(ptr noalias readonly "kirc-restrict" %x, ptr "kirc-restrict" %out)
define ptx_kernel void @together(ptr "kirc-restrict" %x, ptr "kirc-restrict" %out) {
  %value = load i32, ptr %x
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  store i32 %value, ptr %out
  ret void
}

; CHECK: @waits(ptr "kirc-restrict" %flag)
define ptx_kernel void @waits(ptr "kirc-restrict" %flag) {
start:
  br label %round
round:
  %state = load i32, ptr %flag
  %is_set = icmp ne i32 %state, 0
  br i1 %is_set, label %done, label %round
done:
  ret void
}

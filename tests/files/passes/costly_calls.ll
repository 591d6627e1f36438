; It stands in for libdevice's function.
define internal float @__nv_sinf(float %x) {
  %sine = call float @llvm.nvvm.sin.approx.f(float %x)
  ret float %sine
}

define void @in_loops(float %angle, ptr %out) {
start:
  br label %round
round:
  %i = phi i32 [ 0, %start ], [ %next, %round ]
  %same = call float @__nv_sinf(float %angle)
  %real = sitofp i32 %i to float
  %changing = call float @__nv_sinf(float %real)
  %sum = fadd float %same, %changing
  store volatile float %sum, ptr %out
  %next = add i32 %i, 1
  %goes_on = icmp slt i32 %next, 100
  br i1 %goes_on, label %round, label %done
done:
  ret void
}

define float @outside_loops(float %angle) {
  %sine = call float @__nv_sinf(float %angle)
  ret float %sine
}

; The inliner takes only the call that is in no loop.
; COMPILE: --passes hold-costly-calls,inline
; CHECK-LABEL: @in_loops(
; CHECK-COUNT-2: call float @__nv_sinf
; CHECK-LABEL: @outside_loops(
; CHECK-NEXT: call float @llvm.nvvm.sin.approx.f

; The call that does not change leaves the loop, and only held calls are inlined.
; COMPILE: --passes hold-costly-calls,hoist-costly-calls
; CHECK-LABEL: @in_loops(
; CHECK: call float @llvm.nvvm.sin.approx.f(float %angle)
; CHECK: {{^}}round:
; CHECK: call float @llvm.nvvm.sin.approx.f(float %real)
; CHECK-LABEL: @outside_loops(
; CHECK-NEXT: call float @__nv_sinf

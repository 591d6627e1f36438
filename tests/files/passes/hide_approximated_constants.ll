; COMPILE: --passes hide-approximated-constants

; CHECK-LABEL: @may_be_constant(
; CHECK: @llvm.nvvm.read.ptx.sreg.dynamic_smem_size
; CHECK: [[BITS:%.*]] = xor i32
; CHECK: [[HIDDEN:%.*]] = bitcast i32 [[BITS]] to float
; CHECK: @llvm.nvvm.sqrt.approx.f(float [[HIDDEN]])
define float @may_be_constant(i1 %condition, float %a) {
  %either = select i1 %condition, float 3.0, float %a
  %root = call float @llvm.nvvm.sqrt.approx.f(float %either)
  ret float %root
}

; CHECK-LABEL: @unknown(
; CHECK-NEXT: @llvm.nvvm.sqrt.approx.f(float %a)
define float @unknown(float %a) {
  %root = call float @llvm.nvvm.sqrt.approx.f(float %a)
  ret float %root
}

; CHECK-LABEL: @exact(
; CHECK-NEXT: @llvm.nvvm.sqrt.rn.f(float 3.0
define float @exact() {
  %root = call float @llvm.nvvm.sqrt.rn.f(float 3.0)
  ret float %root
}

; COMPILE: --passes saturate-conversions

; CHECK-LABEL: @to_integers(
; CHECK: call i32 @llvm.nvvm.f2i.rz(float %a)
; CHECK: call i64 @llvm.nvvm.d2ull.rz(double %b)
define void @to_integers(float %a, double %b, ptr %out) {
  %narrow = fptosi float %a to i32
  store volatile i32 %narrow, ptr %out
  %wide = fptoui double %b to i64
  store volatile i64 %wide, ptr %out
  ret void
}

; CHECK-LABEL: @to_a_float(
; CHECK-NEXT: sitofp i32
define float @to_a_float(i32 %n) {
  %real = sitofp i32 %n to float
  ret float %real
}

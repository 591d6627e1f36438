; COMPILE: --passes convert-in-one-step

; CHECK-LABEL: @to_16_bits(
; CHECK-NEXT: [[WHOLE:%.*]] = fptosi float %a to i16
; CHECK-NEXT: freeze i16 [[WHOLE]]
define i16 @to_16_bits(float %a) {
  %whole = call i16 @llvm.fptosi.sat.i16.f32(float %a)
  ret i16 %whole
}

; LLVM would take a plain conversion of this for undefined.
; CHECK-LABEL: @constant(
; CHECK-NEXT: call i16 @llvm.fptosi.sat
define i16 @constant() {
  %whole = call i16 @llvm.fptosi.sat.i16.f32(float 1.0e6)
  ret i16 %whole
}

; COMPILE: --passes shape-addresses

; In a small array the index has 32 bits, and its constant goes to the end of the address.
; CHECK-LABEL: @small(
; CHECK: [[LOW:%.*]] = trunc i64 %i to i32
; CHECK: [[INDEX:%.*]] = sext i32 [[LOW]] to i64
; CHECK: [[START:%.*]] = getelementptr [4 x i8], ptr %x, i64 [[INDEX]]
; CHECK: [[AT:%.*]] = getelementptr i8, ptr [[START]], i64 12
; CHECK: load float, ptr [[AT]], align 4
define float @small(ptr "kirc-reach"="4096" %x, i64 %i) {
  %index = add i64 %i, 3
  %at = getelementptr float, ptr %x, i64 %index
  %value = load float, ptr %at, align 4
  ret float %value
}

; CHECK-LABEL: @aligned(
; CHECK: load float, ptr %at, align 16
define float @aligned(ptr align 16 %x, i64 %i) {
  %index = shl i64 %i, 2
  %at = getelementptr float, ptr %x, i64 %index
  %value = load float, ptr %at, align 4
  ret float %value
}

; 2^31 elements.
; CHECK-LABEL: @large(
; CHECK-NOT: i32
; CHECK: load float, ptr %at, align 4
define float @large(ptr align 16 "kirc-reach"="8589934592" %x, i64 %i) {
  %index = add i64 %i, 3
  %at = getelementptr float, ptr %x, i64 %index
  %value = load float, ptr %at, align 4
  ret float %value
}

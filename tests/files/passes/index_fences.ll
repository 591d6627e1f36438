define ptr @may_wrap(ptr %x, i32 %i) {
  %sum = add i32 %i, 1
  %index = sext i32 %sum to i64
  %at = getelementptr float, ptr %x, i64 %index
  ret ptr %at
}

define ptr @cannot_wrap(ptr %x, i32 %i) {
  %own = freeze i32 %i
  %sum = add nuw i32 %own, 1
  %index = zext i32 %sum to i64
  %at = getelementptr float, ptr %x, i64 %index
  ret ptr %at
}

; COMPILE: --passes fence-wrapping-indices
; CHECK-LABEL: @may_wrap(
; CHECK: [[FENCE:%.*]] = freeze i32 %sum
; CHECK: sext i32 [[FENCE]]
; CHECK-LABEL: @cannot_wrap(
; CHECK: zext i32 %sum

; The program's own `freeze` stays.
; COMPILE: --passes fence-wrapping-indices,remove-index-fences
; CHECK-LABEL: @may_wrap(
; CHECK: sext i32 %sum
; CHECK-LABEL: @cannot_wrap(
; CHECK: %own = freeze

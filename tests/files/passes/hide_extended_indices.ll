; COMPILE: --passes hide-extended-indices

; CHECK-LABEL: @extended(
; CHECK: getelementptr [8 x i8], ptr %x, i64 %index, i64 0
define ptr @extended(ptr %x, i32 %i) {
  %index = sext i32 %i to i64
  %at = getelementptr double, ptr %x, i64 %index
  ret ptr %at
}

; CHECK-LABEL: @wide(
; CHECK-NEXT: getelementptr double, ptr %x, i64 %index{{$}}
define ptr @wide(ptr %x, i64 %index) {
  %at = getelementptr double, ptr %x, i64 %index
  ret ptr %at
}

; COMPILE: --passes clear-in-words

; CHECK-LABEL: @zeros(
; CHECK-COUNT-8: store <4 x i32> zeroinitializer, {{.*}} align 16
; CHECK-NEXT: ret void
define void @zeros(ptr %out) {
  call void @llvm.memset.p0.i64(ptr align 16 %out, i8 0, i64 128, i1 false)
  ret void
}

; No store passes the end.
; CHECK-LABEL: @ragged(
; CHECK-COUNT-3: store i32 0
; CHECK-NEXT: ret void
define void @ragged(ptr %out) {
  call void @llvm.memset.p0.i64(ptr align 16 %out, i8 0, i64 12, i1 false)
  ret void
}

; CHECK-LABEL: @others(
; CHECK-COUNT-2: call void @llvm.memset
define void @others(ptr %out, i64 %bytes) {
  call void @llvm.memset.p0.i64(ptr align 16 %out, i8 1, i64 128, i1 false)
  call void @llvm.memset.p0.i64(ptr align 16 %out, i8 0, i64 %bytes, i1 false)
  ret void
}

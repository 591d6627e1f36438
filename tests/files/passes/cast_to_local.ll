; COMPILE: --passes cast-to-local,infer-address-spaces

; Every call passes the stack for %result, and only one does for %either.
; CHECK-LABEL: define internal void @callee(
; CHECK: store i32 1, ptr addrspace(5)
; CHECK: store i32 2, ptr %either
define internal void @callee(ptr %result, ptr %either) {
  store i32 1, ptr %result
  store i32 2, ptr %either
  ret void
}

; Callers that cannot be seen may pass anything.
; CHECK-LABEL: define void @exported(
; CHECK-NEXT: store i32 1, ptr %result
define void @exported(ptr %result) {
  store i32 1, ptr %result
  ret void
}

define void @caller(ptr %out) {
  %own = alloca i32
  call void @callee(ptr %own, ptr %own)
  call void @callee(ptr %own, ptr %out)
  call void @exported(ptr %own)
  ret void
}

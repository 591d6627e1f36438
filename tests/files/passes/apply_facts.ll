define ptx_kernel void @k(ptr %out, i64 %known, i64 %bounded, i64 %free) {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %width = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %height = call i32 @llvm.nvvm.read.ptx.sreg.ntid.y()
  store volatile i32 %thread, ptr %out
  store volatile i32 %width, ptr %out
  store volatile i32 %height, ptr %out
  store volatile i64 %known, ptr %out
  store volatile i64 %bounded, ptr %out
  store volatile i64 %free, ptr %out
  ret void
}

; COMPILE: --passes apply-facts --assume "blockDim.x == 64, known == 5, bounded >= 0, bounded <= 99"
; CHECK: i64 noundef range(i64 0, 100) %bounded, i64 noundef %free)
; CHECK: %thread = call range(i32 0, 64) i32
; CHECK: store volatile i32 64,
; CHECK-NEXT: store volatile i32 %height,
; CHECK-NEXT: store volatile i64 5,
; CHECK-NEXT: store volatile i64 %bounded,
; CHECK-NEXT: store volatile i64 %free,

; COMPILE: --passes apply-block-size

; CHECK-LABEL: @fixed(
; CHECK: call range(i32 0, 4) i32 @llvm.nvvm.read.ptx.sreg.tid.y()
; CHECK-NEXT: mul i32 %row, 32
define ptx_kernel void @fixed(ptr %out) "nvvm.reqntid"="32,4" {
  %row = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %width = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %first = mul i32 %row, %width
  store i32 %first, ptr %out
  ret void
}

; A limit does not fix the block.
; CHECK-LABEL: @limited(
; CHECK: store i32 %width
define ptx_kernel void @limited(ptr %out) "nvvm.maxntid"="128" {
  %width = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  store i32 %width, ptr %out
  ret void
}

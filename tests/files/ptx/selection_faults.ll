; Code that LLVM's instruction selection, or ptxas, gets wrong unless kirc steers round it.

; -1 << 31 is negative, and so is the factor that `mul.wide` would get.
define ptx_kernel void @top_bit(ptr %p) {
  %x = load i32, ptr %p
  %top = shl nsw i32 %x, 31
  %wide = sext i32 %top to i64
  store i64 %wide, ptr %p
  ret void
}

; The low half would be ~1 rotated by the count.
define ptx_kernel void @one_bit_cleared(ptr %p, i32 %n) {
  %low = and i32 %n, 127
  %count = zext i32 %low to i128
  %bit = shl i128 1, %count
  %others = xor i128 %bit, -1
  store i128 %others, ptr %p
  ret void
}

define ptx_kernel void @true_is_minus_one(ptr %p) {
  %bit = load i1, ptr %p
  %real = sitofp i1 %bit to bfloat
  store bfloat %real, ptr %p
  ret void
}

define ptx_kernel void @skipped_lanes(ptr %p) {
  %lanes = call <4 x i32> @llvm.masked.load.v4i32.p0(ptr align 16 %p, <4 x i1> <i1 1, i1 0, i1 1, i1 0>,
                                                     <4 x i32> <i32 0, i32 77, i32 0, i32 88>)
  store <4 x i32> %lanes, ptr %p
  ret void
}

define ptx_kernel void @local_claim(ptr %p, i32 %at) {
  %own = alloca [8 x i32]
  call void @llvm.memcpy.p0.p0.i64(ptr %own, ptr %p, i64 32, i1 false)
  %cell = getelementptr i32, ptr %own, i32 %at
  cmpxchg ptr %cell, i32 0, i32 1 monotonic monotonic
  call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr %own, i64 32, i1 false)
  ret void
}

define ptx_kernel void @rounded_products(ptr %p) {
  %pair = load <2 x float>, ptr %p
  %squares = fmul <2 x float> %pair, %pair
  %sums = fadd <2 x float> %squares, %pair
  store <2 x float> %sums, ptr %p
  ret void
}

; COMPILE: --arch sm_100 --no-fma
; CHECK-LABEL: .entry top_bit
; CHECK-NOT: mul.wide
; CHECK-LABEL: .entry one_bit_cleared
; CHECK-NOT: -2;
; CHECK-LABEL: .entry true_is_minus_one
; CHECK: 0xBF80
; CHECK-LABEL: .entry skipped_lanes
; CHECK: 77
; CHECK-LABEL: .entry local_claim
; CHECK-NOT: atom
; CHECK-LABEL: .entry rounded_products
; CHECK-COUNT-2: mul.rn.f32 {{%}}

; Initial values whose bytes LLVM gets wrong by itself.

@word = addrspace(1) global i32 0
@wide = addrspace(1) global i65 -1
@odd = addrspace(1) global [2 x i24] [i24 -1, i24 5]
@bits = addrspace(1) global <8 x i1> <i1 1, i1 0, i1 1, i1 1, i1 0, i1 0, i1 0, i1 1>
@flag = addrspace(1) global i1 true
@triples = addrspace(1) global [2 x <3 x i8>] [<3 x i8> <i8 1, i8 2, i8 3>, <3 x i8> <i8 4, i8 5, i8 6>]
@nested = addrspace(1) global { i8, <3 x i16>, i8 } { i8 1, <3 x i16> <i16 2, i16 3, i16 4>, i8 5 }
@beyond = addrspace(1) global [2 x i64] [i64 add (i64 ptrtoint (ptr addrspace(1) @word to i64), i64 4), i64 7]

define ptx_kernel void @k() {
  ret void
}

; CHECK-DAG: wide[16] = {255, 255, 255, 255, 255, 255, 255, 255, 1}
; CHECK-DAG: odd[8] = {255, 255, 255, 0, 5}
; CHECK-DAG: bits[1] = {141}
; CHECK-DAG: flag[1] = {1}
; CHECK-DAG: triples[8] = {1, 2, 3, 0, 4, 5, 6}
; CHECK-DAG: nested[24] = {1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 3, 0, 4, 0, 0, 0, 5}
; CHECK-DAG: beyond[2] = {word+4, 7}

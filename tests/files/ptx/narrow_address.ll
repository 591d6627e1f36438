; LLVM would write all of the address, over the 7.

@word = addrspace(1) global i32 0
@pair = addrspace(1) global { i32, i32 } { i32 ptrtoint (ptr addrspace(1) @word to i32), i32 7 }

define ptx_kernel void @k() {
  ret void
}

; ERROR: cannot write the initial value of 'pair'

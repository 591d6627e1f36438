; COMPILE: --passes align-shared-arrays

; CHECK: @tile = {{.*}} align 16
@tile = addrspace(3) global [64 x float] undef, align 4

; Aligning this one could add padding.
; CHECK: @odd = {{.*}} align 4
@odd = addrspace(3) global [3 x float] undef, align 4

; CHECK: @not_shared = {{.*}} align 4
@not_shared = addrspace(1) global [64 x float] zeroinitializer, align 4

// dlsym answers RTLD_NEXT and RTLD_DEFAULT by its caller's address, so a lookup that is not ours must reach
// it by a jump, with the stack as it came. No compiler guarantees that, hence assembly.
//
// Names that start with cu and one of ACDEGIMS, or with hi, hs, nv, vk_ or __e, go to
// gpushim_route_dlsym(handle, name, caller), which returns {answer, function to jump to instead}. So does the first
// lookup, which sets gpushim_dlsym_target.

  .text
  .globl dlsym
  .type dlsym, %function
  .globl gpushim_helper_start
  .hidden gpushim_helper_start
  .type gpushim_helper_start, %function

#if defined(__x86_64__)

  .p2align 4
dlsym:
  .cfi_startproc
  endbr64
  cmpb $'c', (%rsi)
  je 0f
  cmpb $'h', (%rsi)
  je 4f
  cmpb $'n', (%rsi)
  je .Lafter_n
  cmpb $'v', (%rsi)
  je 5f
  cmpb $'_', (%rsi)
  je 6f
  jmp *gpushim_dlsym_target(%rip)
5:
  cmpb $'k', 1(%rsi)
  jne 1f
  cmpb $'_', 2(%rsi)
  je 2f
  jmp 1f
6:
  cmpb $'_', 1(%rsi)
  jne 1f
  cmpb $'e', 2(%rsi)
  je 2f
  jmp 1f
4:
  cmpb $'s', 1(%rsi)
  je 2f
  cmpb $'i', 1(%rsi)
  je 2f
  jmp 1f
.Lafter_n:
  cmpb $'v', 1(%rsi)
  je 2f
  jmp 1f
0:
  cmpb $'u', 1(%rsi)
  jne 1f
  movzbl 2(%rsi), %ecx
  cmpb $'I', %cl
  je 2f
  cmpb $'D', %cl
  je 2f
  cmpb $'C', %cl
  je 2f
  cmpb $'G', %cl
  je 2f
  cmpb $'M', %cl
  je 2f
  cmpb $'S', %cl
  je 2f
  cmpb $'E', %cl
  je 2f
  cmpb $'A', %cl
  je 2f
1:
  jmp *gpushim_dlsym_target(%rip)
2:
.Lroute:
  endbr64
  movq (%rsp), %rdx
  subq $24, %rsp
  .cfi_adjust_cfa_offset 24
  movq %rdi, (%rsp)
  movq %rsi, 8(%rsp)
  call gpushim_route_dlsym
  movq (%rsp), %rdi
  movq 8(%rsp), %rsi
  addq $24, %rsp
  .cfi_adjust_cfa_offset -24
  testq %rdx, %rdx
  jz 3f
  jmp *%rdx
3:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym

gpushim_helper_start:
  endbr64
  xorl %ebp, %ebp
  andq $-16, %rsp
  call gpushim_helper_main

#elif defined(__aarch64__)

  .p2align 4
dlsym:
  .cfi_startproc
  hint 34  // bti c
  adrp x16, gpushim_dlsym_target
  ldr x16, [x16, :lo12:gpushim_dlsym_target]
  ldrb w9, [x1]
  cmp w9, #'c'
  b.eq 0f
  cmp w9, #'n'
  b.eq .Lafter_n
  cmp w9, #'v'
  b.eq 5f
  cmp w9, #'_'
  b.eq 6f
  cmp w9, #'h'
  b.ne 1f
  ldrb w9, [x1, #1]
  cmp w9, #'s'
  b.eq 2f
  cmp w9, #'i'
  b.eq 2f
  br x16
.Lafter_n:
  ldrb w9, [x1, #1]
  cmp w9, #'v'
  b.eq 2f
  br x16
5:
  ldrb w9, [x1, #1]
  cmp w9, #'k'
  b.ne 1f
  ldrb w9, [x1, #2]
  cmp w9, #'_'
  b.eq 2f
  br x16
6:
  ldrb w9, [x1, #1]
  cmp w9, #'_'
  b.ne 1f
  ldrb w9, [x1, #2]
  cmp w9, #'e'
  b.eq 2f
  br x16
0:
  ldrb w9, [x1, #1]
  cmp w9, #'u'
  b.ne 1f
  ldrb w9, [x1, #2]
  cmp w9, #'I'
  b.eq 2f
  cmp w9, #'D'
  b.eq 2f
  cmp w9, #'C'
  b.eq 2f
  cmp w9, #'G'
  b.eq 2f
  cmp w9, #'M'
  b.eq 2f
  cmp w9, #'S'
  b.eq 2f
  cmp w9, #'E'
  b.eq 2f
  cmp w9, #'A'
  b.eq 2f
1:
  br x16
2:
.Lroute:
  hint 34
  stp x29, x30, [sp, #-32]!
  .cfi_def_cfa_offset 32
  .cfi_offset 29, -32
  .cfi_offset 30, -24
  mov x29, sp
  stp x0, x1, [sp, #16]
  mov x2, x30
  bl gpushim_route_dlsym
  mov x16, x1
  ldp x9, x1, [sp, #16]
  ldp x29, x30, [sp], #32
  .cfi_def_cfa_offset 0
  .cfi_restore 29
  .cfi_restore 30
  cbz x16, 3f
  mov x0, x9
  br x16
3:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym

gpushim_helper_start:
  hint 34
  mov x29, #0
  bl gpushim_helper_main

#endif

  .data
  .p2align 3
  .globl gpushim_dlsym_target
  .hidden gpushim_dlsym_target
gpushim_dlsym_target:
  .quad .Lroute

  .section .note.GNU-stack, "", %progbits

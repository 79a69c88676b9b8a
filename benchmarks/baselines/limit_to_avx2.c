/* Makes a process on Linux see a CPU with AVX2 but without AVX-512, VNNI or AMX.
 *
 * ONNX Runtime has no setting for that. Preloaded, this library turns on CPUID faulting, which needs the
 * cpuid_fault flag in /proc/cpuinfo, and answers each CPUID instruction with those features cleared. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define CPUID_OPCODE 0xA20F
/* In leaf 7, subleaf 0. */
#define AVX512_EBX_BITS 0xDC230000u
#define AVX512_ECX_BITS 0x00005842u
#define AVX512_AND_AMX_EDX_BITS 0x03C0010Cu

static void emulate_cpuid(int signal_number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (*(unsigned short *)registers[REG_RIP] != CPUID_OPCODE) {
        signal(signal_number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], eax, ebx, ecx, edx;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && subleaf == 0) {
        ebx &= ~AVX512_EBX_BITS;
        ecx &= ~AVX512_ECX_BITS;
        edx &= ~AVX512_AND_AMX_EDX_BITS;
    } else if (leaf == 7) {
        eax = edx = 0; /* AVX-VNNI, BF16 and AVX10. */
    }
    registers[REG_RAX] = eax;
    registers[REG_RBX] = ebx;
    registers[REG_RCX] = ecx;
    registers[REG_RDX] = edx;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void enable_cpuid_faulting(void) {
    struct sigaction action = {.sa_sigaction = emulate_cpuid, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("CPUID faulting is unavailable");
        _exit(1);
    }
}

// From GCC 15 on, libstdc++ asserts in constexpr functions, which GPU code may call. Its handlers exist
// for the host alone. Newer clangs declare them for the device; this does so for the older ones.
#pragma GCC system_header
#include_next <bits/c++config.h>

#if defined(__clang__) && (defined(__HIP__) || defined(__CUDA__)) && _GLIBCXX_RELEASE >= 15 && \
    !defined(__CLANG_CUDA_WRAPPERS_BITS_CPP_CONFIG) && !defined(GPUSHIM_DEVICE_ASSERTIONS)
#define GPUSHIM_DEVICE_ASSERTIONS
namespace std {
__attribute__((device)) inline void __glibcxx_assert_fail() {}
__attribute__((device, noreturn)) inline void __glibcxx_assert_fail(const char *, int, const char *,
                                                                    const char *) _GLIBCXX_NOEXCEPT {
    __builtin_trap();
}
} // namespace std
#endif

// A macro that the headers look at comes first, so only clang's forced header can be precompiled.
#define NDEBUG

#include <hip/hip_runtime.h>

#include <hip/hip_complex.h>

__global__ void butterfly(hipFloatComplex *x, int half) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int k = i % half, low = i / half * 2 * half + k;
    float sine, cosine;
    sincospif(-float(k) / half, &sine, &cosine);
    hipFloatComplex turned = hipCmulf(make_hipFloatComplex(cosine, sine), x[low + half]);
    x[low + half] = hipCsubf(x[low], turned);
    x[low] = hipCaddf(x[low], turned);
}

void transform(hipFloatComplex *x, int n) {
    assert(n >= 512);
    for (int half = 1; half < n; half *= 2)
        butterfly<<<n / 512, 256>>>(x, half);
}

#include <array>
#include <cmath>
#include <complex>

int main(int count, char **) {
    float out = count;
#pragma omp target map(out)
    {
        std::array<float, 2> pair{out, 2};
        std::complex<float> z(pair[count], pair[1]);
        out = std::sin((z * z).real());
    }
    return out > 1;
}

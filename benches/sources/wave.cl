kernel void wave(global float *x, float phase) {
    size_t i = get_global_id(0);
    x[i] = sin(x[i] + phase);
}

int scaled(global const int *p, int i) {
    return p[i] * SCALE;
}

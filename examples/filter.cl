/* The filter of filter.lua: darkens edges, as if they were inked. Samples run from 0 to 1.
 * Run it with --watch, and change something here. */

#define INK 0.6f

static float sample(global const float *in, int channels, int x, int y, int channel) {
  int width = get_global_size(0), height = get_global_size(1);
  size_t pixel = (size_t)clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1);
  return in[pixel * channels + channel];
}

kernel void filter(global const float *in, global float *out, int channels) {
  int x = get_global_id(0), y = get_global_id(1);
  size_t pixel = y * get_global_size(0) + x;
  for (int channel = 0; channel < channels; channel++) {
    /* Sobel's estimate of the gradient. */
    float2 slope = 0;
    for (int dy = -1; dy <= 1; dy++)
      for (int dx = -1; dx <= 1; dx++)
        slope += (float2)(dx, dy) * (dx && dy ? 1.0f : 2.0f) * sample(in, channels, x + dx, y + dy, channel);

    bool is_alpha = channels % 2 == 0 && channel == channels - 1;
    float value = in[pixel * channels + channel];
    out[pixel * channels + channel] = is_alpha ? value : value * (1 - INK * length(slope));
  }
}

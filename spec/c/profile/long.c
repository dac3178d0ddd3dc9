/* A long profile keeps its precision on a device that, like CUDA, gives an interval as a float of
 * milliseconds. The device here is the host with such a clock, which each record moves on by 1 us.
 */
#include "../check.h"

extern const offload_plugin offload_host_plugin;

static double seconds_now;
static struct {
  const void *event;
  double seconds;
} times[1024];

static double *time_of(const void *event) {
  size_t i = 0;
  while (times[i].event && times[i].event != event) CHECK(++i < sizeof times / sizeof *times);
  times[i].event = event;
  return &times[i].seconds;
}

static offload_status record_event(void *queue, void *event, uint64_t count) {
  *time_of(event) = seconds_now += 1e-6;
  return offload_host_plugin.record_event(queue, event, count);
}

static offload_status event_interval(void *earlier, void *later, double *seconds) {
  *seconds = (float)((*time_of(later) - *time_of(earlier)) * 1e3) / 1e3;
  return OFFLOAD_OK;
}

static int skip_ten_minutes(lua_State *L) {
  (void)L;
  seconds_now += 600;
  return 0;
}

int main(void) {
  offload_plugin coarse = offload_host_plugin;
  coarse.name = "coarse";
  coarse.record_event = record_event;
  coarse.event_interval = event_interval;
  SUCCEEDS(offload_register_plugin(&coarse));
  lua_State *L = open_state();
  lua_register(L, "skip_ten_minutes", skip_ten_minutes);
  run(L, "local x, path = offload.device 'coarse':zeros(4), os.tmpname()\n"
         "function print() end\n"
         "offload.profile(path, function()\n"
         "  for i = 1, 1200 do\n"
         "    if i % 400 == 2 then skip_ten_minutes() end\n"
         "    x:fill(i)\n"
         "  end\n"
         "end)\n"
         "local trace, last, close = io.open(path):read 'a', 0, 0\n"
         "os.remove(path)\n"
         "for start in trace:gmatch '\"ts\":([%d.]+)' do\n"
         "  if start - last > 1.9 and start - last < 4.1 then close = close + 1 end\n"
         "  last = start\n"
         "end\n"
         "assert(close > 1190 and last - 1800e6 > 0 and last - 1860e6 < 0, close)");
  lua_close(L);
  return 0;
}

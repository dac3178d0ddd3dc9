/* An MPI application that runs the script argv[1] twice, in two Lua states, while a message
 * of its own is in flight. After it has finalized MPI, it calls the script's `afterwards`. */
#include <lauxlib.h>
#include <lualib.h>
#include <mpi.h>
#include <stdio.h>

static lua_State *run_script(const char *path) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  if (luaL_dofile(L, path)) {
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return L;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, size = 0, received = -1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Request sending = MPI_REQUEST_NULL;
  MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &sending);
  lua_close(run_script(argv[1]));
  lua_State *L = run_script(argv[1]);
  MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&sending, MPI_STATUS_IGNORE);
  MPI_Finalize();
  int failed = luaL_dostring(L, "afterwards()");
  if (failed) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  printf("application %d heard from %d\n", rank, received);
  return failed;
}

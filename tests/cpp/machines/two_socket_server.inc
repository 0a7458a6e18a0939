// Two Xeon Silver 4108: 8 cores a socket, each with two hardware threads.
// Written from Linux's layout of /sys, not recorded. The numbering is that of hwloc's recording
// 32intel64-2p8co2t+8ve.
R"(
0 15 1 system/cpu/cpu{0}/topology/thread_siblings_list {0},{16}
0 15 1 system/cpu/cpu{16}/topology/thread_siblings_list {0},{16}
0 0 1 system/node/online 0-1
0 0 1 system/node/node0/cpulist 0-7,16-23
0 0 1 system/node/node1/cpulist 8-15,24-31
)"

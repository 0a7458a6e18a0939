// An NVIDIA GB10: two clusters, each of 5 small and 5 big cores.
// Written from Linux's layout of /sys, not recorded. The numbering and the capacities are those of
// hwloc's recording nvidia-dgx-gb10.
R"(
0 19 1 system/cpu/cpu{0}/topology/thread_siblings_list {0}
0 4 1 system/cpu/cpu{0}/cpu_capacity 718
5 9 1 system/cpu/cpu{0}/cpu_capacity 997
10 14 1 system/cpu/cpu{0}/cpu_capacity 731
15 18 1 system/cpu/cpu{0}/cpu_capacity 1017
19 19 1 system/cpu/cpu{0}/cpu_capacity 1024
0 0 1 system/node/online 0
0 0 1 system/node/node0/cpulist 0-19
)"

// A Core i7-1370P: 6 performance cores with two hardware threads each, of which some clock higher,
// and 8 efficiency cores.
// Written from Linux's layout of /sys, not recorded. The numbering and the clocks are those of
// hwloc's recording 20em64t-hybrid-1p6c2t+2ca4co1t.
R"(
0 10 2 system/cpu/cpu{0}/topology/thread_siblings_list {0}-{1}
0 10 2 system/cpu/cpu{1}/topology/thread_siblings_list {0}-{1}
12 19 1 system/cpu/cpu{0}/topology/thread_siblings_list {0}
0 11 1 system/cpu/cpu{0}/cpufreq/cpuinfo_max_freq 5000000
4 5 1 system/cpu/cpu{0}/cpufreq/cpuinfo_max_freq 5200000
8 9 1 system/cpu/cpu{0}/cpufreq/cpuinfo_max_freq 5200000
12 19 1 system/cpu/cpu{0}/cpufreq/cpuinfo_max_freq 3900000
0 0 1 system/node/online 0
0 0 1 system/node/node0/cpulist 0-19
)"

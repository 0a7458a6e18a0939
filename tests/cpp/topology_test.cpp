// What the library makes of /sys and /proc.
#include "platform/topology.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <fstream>

#include "platform/cores.hpp"
#include "platform/numa.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

namespace fs = std::filesystem;

/// A folder that stands for "/".
struct Root {
  fs::path path = fs::path(testing::TempDir()) / concat("cliffless-root-", getpid());

  ~Root() { fs::remove_all(path); }

  void write(const fs::path& file, const std::string& text) const {
    fs::create_directories((path / file).parent_path());
    std::ofstream(path / file) << text << '\n';
  }

  /// Each line is "first last step file text". For each i from first to last it writes the file
  /// under sys/devices, with i + n in place of each {n}.
  void unfold(const std::string& machine) const {
    std::istringstream lines(machine);
    std::string file;
    std::string text;
    for (int i = 0, last = 0, step = 0; lines >> i >> last >> step >> file >> text;) {
      const auto filled = [&](std::string word) {
        for (std::size_t at = 0; (at = word.find('{')) != std::string::npos;)
          word.replace(at, word.find('}') - at + 1, concat(i + std::stoi(word.substr(at + 1))));
        return word;
      };
      for (; i <= last; i += step) write(fs::path("sys/devices") / filled(file), filled(text));
    }
  }

  Topology of(int first, int last) const {
    Cpus cpus;
    while (first <= last) cpus.insert(first++);
    return read_topology(cpus, path);
  }
};

TEST(Topology, OfATwoSocketServer) {
  const Root root;
  root.unfold(
#include "machines/two_socket_server.inc"
  );
  EXPECT_EQ(root.of(0, 31), (Topology{32, 16, 16, {0, 1}}));
  EXPECT_EQ(root.of(0, 7), (Topology{8, 8, 8, {0}}));
  EXPECT_EQ(root.of(24, 31), (Topology{8, 8, 8, {1}}));
  EXPECT_EQ(read_topology({1, 17, 30}, root.path), (Topology{3, 2, 2, {0, 1}}));
}

TEST(Topology, OfAHybridLaptop) {
  const Root root;
  root.unfold(
#include "machines/hybrid_laptop.inc"
  );
  const auto check = [&] {
    EXPECT_EQ(root.of(0, 19), (Topology{20, 14, 6, {0}}));
    EXPECT_EQ(root.of(11, 13), (Topology{3, 3, 1, {0}}));
    EXPECT_EQ(root.of(12, 19), (Topology{8, 8, 8, {0}}));
  };
  check();
  // Clocks that do not tell the kinds apart, where the kernel names them.
  root.unfold("12 19 1 system/cpu/cpu{0}/cpufreq/cpuinfo_max_freq 4600000");
  root.unfold("0 0 1 cpu_atom/cpus 12-19");
  check();
}

TEST(Topology, OfAnArmDesktop) {
  const Root root;
  root.unfold(
#include "machines/arm_desktop.inc"
  );
  EXPECT_EQ(root.of(0, 19), (Topology{20, 20, 10, {0}}));
}

TEST(Topology, WhereTheFilesSayNothing) {
  const Root root;
  EXPECT_EQ(root.of(0, 3), (Topology{4, 4, 4, {}}));
  root.unfold("0 3 1 system/cpu/cpu{0}/topology/thread_siblings_list -1,x,2-");
  root.unfold("0 0 1 system/cpu/cpu0/cpu_capacity 1024");
  EXPECT_EQ(root.of(0, 3), (Topology{4, 4, 4, {}}));
}

/// The memory policy at an address, or -1.
int policy_at(const std::byte* address) {
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, address, long{MPOL_F_ADDR});
  return policy;
}

TEST(Numa, InterleavesLargeBuffersUnlessThereIsAPolicy) {
  const Buffer large((Index{64} << 20) + 100);
  const std::set<int> nodes = topology().nodes;
  if (nodes.empty() || policy_at(large.data()) != MPOL_DEFAULT) GTEST_SKIP();
  EXPECT_FALSE(interleave(Buffer(1 << 20), nodes));
  expect_in_child([&] {
    ASSERT_EQ(syscall(SYS_set_mempolicy, long{MPOL_LOCAL}, nullptr, 0UL), 0);
    EXPECT_FALSE(interleave(large, nodes));
  });
  spread_over_nodes(large);
  EXPECT_EQ(policy_at(large.data()), nodes.size() > 1 ? MPOL_INTERLEAVE : MPOL_DEFAULT);
  EXPECT_TRUE(interleave(large, nodes));
  for (const Index at : {Index{0}, large.size() - 101})
    EXPECT_EQ(policy_at(large.data() + at), MPOL_INTERLEAVE);
}

int cores_of_64(const std::string& groups, const std::map<std::string, std::string>& files) {
  const Root root;
  root.write("proc/self/cgroup", groups);
  for (const auto& [path, text] : files) root.write(fs::path("sys/fs/cgroup") / path, text);
  return usable_cores(64, root.path);
}

TEST(Cores, FollowTheCgroupQuota) {
  EXPECT_EQ(cores_of_64("0::/", {{"cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(cores_of_64("0::/", {{"cpu.max", "50000 100000"}}), 1);
  EXPECT_EQ(cores_of_64("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(cores_of_64("0::/", {{"cpu.max", "max 100000"}}), 64);
  EXPECT_EQ(cores_of_64("0::/", {{"cpu.max", "9000000 100000"}}), 64);
  EXPECT_EQ(cores_of_64("0::/a/b", {{"a/cpu.max", "400000 100000"}, {"a/b/cpu.max", "max 100000"}}),
            4);
  EXPECT_EQ(cores_of_64("5:memory:/x\n3:cpu,cpuacct:/docker/x",
                        {{"cpu,cpuacct/cpu.cfs_quota_us", "300000"},
                         {"cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            3);
  EXPECT_EQ(
      cores_of_64("3:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}),
      64);
  EXPECT_EQ(cores_of_64("", {}), 64);
}

}  // namespace
}  // namespace cliffless::test

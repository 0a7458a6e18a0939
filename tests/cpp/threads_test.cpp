#include <pthread.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <thread>

#include "platform/cores.hpp"
#include "platform/parallel.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

namespace fs = std::filesystem;

void multiply_on_four_threads(const char* word) {
  expect_right(word, {.options = {.threads = 4}, .most_terms = 1 << 16});
}

/// Whether the pool runs two tasks at once: each waits for the other, as real tasks never do.
bool has_a_worker() {
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  parallel_for({}, 2, 2, [&](Index) {
    ++arrived;
    for (int waited = 0; waited < 20'000 && arrived < 2; ++waited)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    met += arrived == 2 ? 1 : 0;
  });
  return met == 2;
}

TEST(Pool, RunsEveryTaskOnceOnAtMostTheThreadsAsked) {
  Dice dice(1);
  for (int round = 0; round < 2000; ++round) {
    const auto threads = static_cast<int>(dice.between(1, 6));
    std::vector<int> runs(dice.between(0, 30));
    std::mutex mutex;
    std::set<std::thread::id> seen;
    parallel_for({}, std::ssize(runs), threads, [&](Index task) {
      const std::lock_guard lock(mutex);
      ++runs[task];
      seen.insert(std::this_thread::get_id());
    });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    ASSERT_LE(std::ssize(seen), threads);
  }
}

TEST(Pool, RunsEveryTaskOfItsStretchesOnce) {
  for (const int threads : {1, 2, 3, 40}) {
    for (const Index count : {0, 1, 3, 41, 1000}) {
      std::vector<std::atomic<int>> runs(count);
      parallel_stretches({}, count, threads, [&](Index task) { ++runs[task]; });
      EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), count) << threads;
    }
  }
}

TEST(Pool, WakesAfterSleeping) {
  EXPECT_TRUE(has_a_worker());
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  EXPECT_TRUE(has_a_worker());
}

TEST(Pool, PassesOnATasksExceptionAndWorksAfterwards) {
  const auto fail = [](Index task) {
    if (task == 5) throw std::bad_alloc();
  };
  EXPECT_THROW(parallel_for({}, 8, 3, fail), std::bad_alloc);
  EXPECT_TRUE(has_a_worker());
}

TEST(Pool, NeverBlocksASecondCaller) {
  std::atomic<int> inner = 0;
  parallel_for({}, 2, 2, [&](Index) {
    std::jthread([&] { parallel_for({}, 3, 2, [&](Index) { ++inner; }); });
  });
  EXPECT_EQ(inner, 6);
}

TEST(Fork, LeavesBothProcessesWorking) {
  multiply_on_four_threads("matmul:f32:512x512x32");
  expect_in_child([] {
    multiply_on_four_threads("matmul:f32:512x512x32");
    EXPECT_TRUE(has_a_worker());
  });
  multiply_on_four_threads("matmul:f32:512x512x32");
}

TEST(Fork, WhileAnotherThreadIsInsideACall) {
  std::atomic<bool> inside = false;
  const std::jthread busy([&](const std::stop_token& stop) {
    const Tensor a(DType::f32, {150, 150}, 1);
    const Tensor c(DType::f32, {150, 150}, 2);
    for (; !stop.stop_requested(); inside = true)
      matmul(a.view(), a.view(), c.view(), {.threads = 4});
  });
  while (!inside) std::this_thread::yield();
  for (int round = 0; round < 5; ++round)
    expect_in_child([] { multiply_on_four_threads("matmul:f32:130"); });
}

TEST(Callers, ThreeHundredAtOnce) {
  std::atomic<bool> go = false;
  std::vector<std::jthread> callers;
  callers.reserve(300);
  for (int id = 0; id < 300; ++id) {
    callers.emplace_back([&go, id] {
      const Guarded a(DType::f32, {50, 60}, {static_cast<double>(id)});
      const Guarded b(DType::bf16, {60, 70}, {2});
      const Guarded c(DType::f32, {50, 70}, {0});
      go.wait(false);
      matmul(a.view(), b.view(), c.view(), {.threads = 4});
      EXPECT_EQ(c.values(), std::vector<double>(3500, 120.0 * id));
    });
  }
  go = true;
  go.notify_all();
}

TEST(Callers, FinishWhenNoThreadCanBeCreated) {
  expect_in_child([] {
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
    EXPECT_THROW(std::jthread([] {}), std::system_error);
    multiply_on_four_threads("matmul:f32:130");
  });
}

TEST(Callers, MayCallWhileTheirThreadEnds) {
  struct CallsLast {
    ~CallsLast() { expect_right("matmul:bf16:60"); }
  };
  std::jthread([] {
    thread_local const CallsLast made_first;
    expect_right("matmul:bf16:60");
  });
}

TEST(HostExecutor, TakesThePoolsPlace) {
  struct Backwards : Executor {
    Index tasks = 0;
    int threads() const override { return 3; }
    void parallel_for(Index count, int most, Task task, void* state) override {
      EXPECT_LE(most, 3);
      for (tasks += count; count > 0;) task(state, --count);
    }
  } executor;
  EXPECT_TRUE(expect_right("matmul:f32:150", {.options = {.executor = &executor}}) ==
              expect_right("matmul:f32:150"));
  EXPECT_GE(executor.tasks, 3);
}

int cores_of_64(const std::string& groups, const std::map<std::string, std::string>& files) {
  const fs::path root = fs::path(testing::TempDir()) / concat("cliffless-cgroup-", getpid());
  const auto write = [&](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [path, text] : files) write(root / "sys/fs/cgroup" / path, text);
  const int cores = usable_cores(64, root);
  fs::remove_all(root);
  return cores;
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

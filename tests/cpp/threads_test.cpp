#include <pthread.h>

#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "platform/affinity.hpp"
#include "platform/gang.hpp"
#include "platform/parallel.hpp"
#include "platform/waiting.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

void multiply_on_four_threads(const char* word) {
  expect_right(word, {.options = {.threads = 4}, .most_terms = 1 << 16});
}

/// False if it is not so within 20 seconds.
bool eventually(FunctionRef<bool()> condition) {
  for (int waited = 0; waited < 200'000 && !condition(); ++waited)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  return condition();
}

/// Whether the pool runs `count` tasks at once: each waits for the others, as real tasks never do.
bool runs_at_once(
    int count, FunctionRef<void(Index)> first = [](Index) {}) {
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  parallel_for({}, count, count, [&](Index task) {
    first(task);
    ++arrived;
    met += eventually([&] { return arrived == count; }) ? 1 : 0;
  });
  return met == count;
}

bool has_a_worker() { return runs_at_once(2); }

Index threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// Runs a gang whose tasks call `body` and then, if it `meets`, wait for each other.
void expect_gang(
    int count, bool meets, FunctionRef<void()> body = [] {}) {
  std::vector<std::thread::id> threads(count);
  std::atomic<int> arrived = 0;
  auto task = [&](Index index) {
    threads[index] = std::this_thread::get_id();
    body();
    ++arrived;
    EXPECT_TRUE(!meets || eventually([&] { return arrived == count; }));
  };
  const auto call = [](void* state, Index index) noexcept {
    (*static_cast<decltype(task)*>(state))(index);
  };
  ASSERT_TRUE(run_together(count, call, &task));
  EXPECT_EQ(arrived, count);
  EXPECT_EQ(threads[0], std::this_thread::get_id());
  EXPECT_EQ(std::ssize(std::set(threads.begin(), threads.end())), count);
}

void expect_every_task_once_on_at_most_the_threads_asked(int seed, int rounds) {
  Dice dice(seed);
  for (int round = 0; round < rounds; ++round) {
    const auto threads = static_cast<int>(dice.between(1, 6));
    std::vector<int> runs(dice.between(0, 30));
    std::mutex mutex;
    std::set<std::thread::id> seen;
    parallel_for({}, std::ssize(runs), threads, [&](Index task) {
      if (round % 16 == 0) std::this_thread::yield();
      const std::lock_guard lock(mutex);
      ++runs[task];
      seen.insert(std::this_thread::get_id());
    });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    ASSERT_LE(std::ssize(seen), threads);
  }
}

TEST(Pool, RunsEveryTaskOnceOnAtMostTheThreadsAsked) {
  expect_every_task_once_on_at_most_the_threads_asked(1, 2000);
}

TEST(Pool, DoesSoForCallersThatOverlapWithEachOtherAndWithGangs) {
  std::array<std::jthread, 4> callers;
  for (int id = 0; id < 4; ++id)
    callers[id] = std::jthread(expect_every_task_once_on_at_most_the_threads_asked, id, 300);
  for (int round = 0; round < 30; ++round) expect_gang(2 + round % 4, round % 2 == 0);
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
  // The caller wakes four, so 70 take a tree of three levels.
  for (const int threads : {2, 2, 70, 70}) {
    EXPECT_TRUE(runs_at_once(threads));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(Pool, WakesOnlyTheLowestSleepers) {
  Sleepers<130> sleepers;
  std::atomic<int> asleep = 0;
  std::vector<std::jthread> threads;
  for (const int id : {3, 63, 64, 100, 129})
    threads.emplace_back([&, id] { sleepers.sleep(id, [&] { return ++asleep < 0; }); });
  ASSERT_TRUE(eventually([&] { return asleep == 5; }));
  sleepers.wake_below(130, 2);
  EXPECT_TRUE(sleepers.wake(64));
  sleepers.wake_below(129, 4);
  EXPECT_TRUE(sleepers.wake(129));
  for (const int id : {3, 63, 100}) EXPECT_FALSE(sleepers.wake(id)) << id;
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

TEST(Pool, GivesIdleWorkersToASecondCaller) {
  set_default_threads(4);
  std::atomic<bool> second_ended = false;
  EXPECT_TRUE(runs_at_once(2, [&](Index task) {
    if (task == 0) {
      EXPECT_TRUE(eventually([&] { return second_ended.load(); }));
      return;
    }
    std::jthread([] { EXPECT_TRUE(runs_at_once(3)); });
    second_ended = true;
  }));
  set_default_threads(0);
}

TEST(Pool, FinishesCallsNestedDeeperThanItsSlots) {
  int deepest = 0;
  std::atomic<int> others = 0;
  const std::function<void(Index)> task = [&](Index index) {
    if (index > 0) return void(++others);
    if (++deepest < 100) parallel_for({}, 2, 2, task);
  };
  task(0);
  EXPECT_EQ(others, 99);
}

TEST(Pool, GivesEachTaskOfAGangItsOwnThread) {
  for (const int count : {1, 2, 3, 9}) {
    for (const bool meets : {false, true}) expect_gang(count, meets);
  }
}

// In a child, the pool starts with no workers.
TEST(Fork, RunsNestedGangs) {
  expect_gang(3, true);
  expect_in_child([] { expect_gang(3, true, [] { expect_gang(3, true); }); });
  expect_in_child([] { parallel_for({}, 12, 4, [](Index) { expect_gang(3, true); }); });
}

TEST(Fork, AWorkerThatComesFreeJoinsACallThatStartedWithoutIt) {
  expect_in_child([] {
    set_default_threads(2);
    std::atomic<int> inside = 0;
    const std::jthread first([&] {
      parallel_for({}, 2, 2, [&](Index) {
        ++inside;
        EXPECT_TRUE(eventually([&] { return inside > 2; }));
      });
    });
    ASSERT_TRUE(eventually([&] { return inside == 2; }));
    EXPECT_TRUE(runs_at_once(2, [&](Index task) {
      EXPECT_TRUE(task > 0 || threads_in_process() == 3);
      ++inside;
    }));
  });
}

TEST(Fork, WorkersTakeTheCpusOfTheProcessAndNotOfTheirCaller) {
  const Cpus all = allowed_cpus();
  if (all.size() < 2) GTEST_SKIP();
  const Cpus one = {*all.rbegin()};
  const auto expect_worker_on = [&](const Cpus& cpus) {
    bind_this_thread(one);
    EXPECT_TRUE(runs_at_once(2, [&](Index task) {
      cpu_set_t mask;
      ASSERT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
      EXPECT_EQ(CPU_COUNT(&mask), std::ssize(task == 0 ? one : cpus));
    }));
  };
  expect_in_child([&] { std::jthread(expect_worker_on, all); });
  expect_in_child([&] { expect_worker_on(one); });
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
    const auto never = [](void*, Index) noexcept { ADD_FAILURE(); };
    EXPECT_FALSE(run_together(2, never, nullptr));
  });
}

TEST(Callers, MayCallWhileTheirThreadEnds) {
  struct CallsLast {
    ~CallsLast() { expect_right("matmul:bf16:60"); }
  };
  std::jthread([] {
    thread_local const CallsLast made_first;
    expect_right("matmul:bf16:60");
  }).join();
  // This destructor runs after those of the library's keys, which are older.
  pthread_key_t key{};
  ASSERT_EQ(pthread_key_create(&key, [](void*) { expect_right("matmul:bf16:60"); }), 0);
  std::jthread([&] {
    pthread_setspecific(key, &key);
    expect_right("matmul:bf16:60");
  }).join();
  pthread_key_delete(key);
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

}  // namespace
}  // namespace cliffless::test

// A queue of launches, and the threads that work it off. See splat/backend/stream.py.
//
// Launches run one after another. Any free thread leads the next, and the others join its loops if they can.
// OpenMP ends a loop only when every thread has arrived, so one that has lost its core holds up all the
// others, which spin meanwhile. Here the leader waits only for those that joined, and whoever waits for long
// sleeps, which frees a core for the thread that is late.
#include <pthread.h>
#include <time.h>

#include "cpu/parallel.h"

namespace splat {
namespace {

// About one task, and what a sleep costs. Spinning for longer only delays a thread that shares this core.
constexpr i64 kSpinNanoseconds = 50'000;
constexpr int kQueueLength = 64;

i64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ll + now.tv_nsec;
}

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Sequentially consistent, and on a cache line of its own. <atomic> would need the C++ library's headers.
template <class T>
class alignas(64) Atomic {
  T value_ = {};

 public:
  T get() {
    T value;
    __atomic_load(&value_, &value, __ATOMIC_SEQ_CST);
    return value;
  }
  void set(T value) { __atomic_store(&value_, &value, __ATOMIC_SEQ_CST); }

  // Applies `change` unless it returns false, and returns what it returned.
  template <class Change>
  bool update(Change change) {
    for (T before = get();;) {
      T after = before;
      if (!change(after)) return false;
      if (__atomic_compare_exchange(&value_, &before, &after, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return true;
    }
  }
};

// Where threads wait for a condition on atomics. Waking nobody costs one load.
class WaitingRoom {
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed_ = PTHREAD_COND_INITIALIZER;
  Atomic<int> sleepers_;

 public:
  template <class Condition>
  void wait_until(Condition holds) {
    for (const i64 start = nanoseconds(); nanoseconds() - start < kSpinNanoseconds; relax()) {
      if (holds()) return;
    }
    pthread_mutex_lock(&mutex_);
    sleepers_.set(sleepers_.get() + 1);
    while (!holds()) pthread_cond_wait(&changed_, &mutex_);
    sleepers_.set(sleepers_.get() - 1);
    pthread_mutex_unlock(&mutex_);
  }

  // After a change to what the condition reads.
  void wake() {
    if (!sleepers_.get()) return;
    pthread_mutex_lock(&mutex_);  // a sleeper is now either waiting, or yet to read the change
    pthread_mutex_unlock(&mutex_);
    pthread_cond_broadcast(&changed_);
  }
};

struct Launch {
  void (*kernel)(const void* params, const Pool&);
  const void* params;
  Pool pool;
  double* seconds;  // if not null, gets the kernel's duration
};

class Team {
  // The leader's loop. One word, so that a thread takes a seat and counts as working in one step.
  struct alignas(8) Loop {
    int seats;    // threads that may still join
    int working;  // threads that have joined and not left
  };

  Launch queue_[kQueueLength];
  Atomic<i64> queued_, started_, finished_;  // launches so far
  Atomic<Loop> loop_;
  void (*work_)(void*) = nullptr;
  void* data_ = nullptr;
  WaitingRoom idle_, leader_;
  Atomic<int> wanted_, numbered_;  // helpers that the last launch asked for, and that have taken a number
  int hired_ = 0;

  bool is_due(i64 launch) { return launch == finished_.get() && launch < queued_.get(); }
  bool has_work() { return loop_.get().seats > 0 || is_due(started_.get()); }

  // Leads the next launch, if it is due and no later than `last`.
  void lead(i64 last) {
    i64 number;
    if (!started_.update([&](i64& started) { return is_due(number = started++) && number <= last; })) return;
    const Launch& launch = queue_[number % kQueueLength];
    const i64 start = nanoseconds();
    launch.kernel(launch.params, launch.pool);
    if (launch.seconds) *launch.seconds = 1e-9 * (nanoseconds() - start);
    finished_.set(number + 1);
    idle_.wake();
  }

  void join() {
    if (!loop_.update([](Loop& loop) { return ++loop.working, loop.seats-- > 0; })) return;
    work_(data_);
    loop_.update([](Loop& loop) { return --loop.working, loop.seats = 0, true; });  // no task is left
    leader_.wake();
  }

  [[noreturn]] void help() {
    int number;
    numbered_.update([&](int& next) { return number = next++, true; });
    for (;; lead(queued_.get()), join())
      idle_.wait_until([&] { return number < wanted_.get() && has_work(); });
  }

 public:
  i64 enqueue(const Launch& launch) {
    const auto main = [](void* team) -> void* { static_cast<Team*>(team)->help(); };
    const int helpers = launch.pool.threads - 1;
    for (pthread_t thread; hired_ < helpers && pthread_create(&thread, nullptr, main, this) == 0;) ++hired_;
    wanted_.set(helpers);
    const i64 number = queued_.get();
    finish(number - kQueueLength);
    queue_[number % kQueueLength] = launch;
    queued_.set(number + 1);
    idle_.wake();
    return number;
  }

  void finish(i64 launch) {
    launch = min(launch, queued_.get() - 1);
    const auto done = [&] { return finished_.get() > launch; };
    while (!done()) {
      lead(launch);
      if (!done()) join();
      idle_.wait_until([&] { return done() || has_work(); });
    }
  }

  void share(void (*work)(void*), void* data, int threads) {
    work_ = work, data_ = data;
    loop_.set({threads - 1, 0});
    idle_.wake();
    work(data);
    loop_.update([](Loop& loop) { return loop.seats = 0, true; });
    leader_.wait_until([&] { return loop_.get().working == 0; });
  }
};

Team team;
// A forked process has none of the helpers, and may have inherited a locked mutex.
[[maybe_unused]] const int forgets_after_fork = pthread_atfork(nullptr, nullptr, [] { team = Team(); });

}  // namespace

// Returns the launch's number. `params` must last until it has run. Calls must not overlap: Python's GIL sees
// to that.
EXPORTED i64 enqueue(void (*kernel)(const void*, const Pool&), const void* params, int threads,
                     double* seconds) {
  const auto share = [](void (*work)(void*), void* data, unsigned n, unsigned) { team.share(work, data, n); };
  return team.enqueue({kernel, params, {share, threads}, seconds});
}

// Works with the team until the launch of this number has run, or all have.
EXPORTED void finish(i64 launch) { team.finish(launch); }

}  // namespace splat

//! A model's own threads, behind a bounded queue that serves tenants in turn.
//!
//! A thread takes a round of small jobs and gives each a step in turn. So a layer's weights are
//! fetched from memory once for the round, while each job's arithmetic stays its own.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use decigate_specs::Reason;
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

/// Jobs that one tenant may have waiting.
const LANE: usize = 512;
/// Bytes of text in one round. It is small, because each job waits for the rest of its round.
pub(crate) const ROUND: usize = 1024;
/// What the shortest text counts as.
pub(crate) const MIN_SIZE: usize = 64;

/// Whether a job is one of many parts of a long piece of work. A thread alternates between the two
/// kinds, so that short work waits for at most one round of long work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Length {
    Short,
    Long,
}

struct Job<Model> {
    size: usize,
    /// Says whether there is more to do.
    step: Box<dyn FnMut(&mut Model) -> bool + Send>,
}

pub(crate) struct Workers<Model>(Arc<Queue<Model>>);

struct Queue<Model> {
    state: Mutex<State<Model>>,
    wake: Condvar,
    threads: usize,
}

struct State<Model> {
    short: Lanes<Model>,
    long: Lanes<Model>,
    closed: bool,
}

/// A lane for each tenant that has work, in the order of their turns.
struct Lanes<Model>(VecDeque<(String, VecDeque<Job<Model>>)>);

impl<Model: Send + 'static> Workers<Model> {
    /// Starts a thread for each copy of the model.
    pub fn start(copies: Vec<Model>) -> std::io::Result<Self> {
        let workers = Self(Arc::new(Queue::new(copies.len())));
        for model in copies {
            let queue = workers.0.clone();
            std::thread::Builder::new()
                .name("model".into())
                .spawn(move || queue.serve(model))?;
        }
        Ok(workers)
    }

    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// Runs `work` in a round of its own.
    pub async fn run<T: Send + 'static>(
        &self,
        tenant: &str,
        work: impl FnOnce(&mut Model) -> Result<T, Reason> + Send + 'static,
    ) -> Result<T, Reason> {
        let mut work = Some(work);
        self.run_in_steps(tenant, Length::Short, ROUND, move |model| {
            work.take().map(|work| work(model)).transpose()
        })
        .await
    }

    /// Calls `step` until it has a result. `size` is the length of the job's text.
    pub async fn run_in_steps<T: Send + 'static>(
        &self,
        tenant: &str,
        length: Length,
        size: usize,
        mut step: impl FnMut(&mut Model) -> Result<Option<T>, Reason> + Send + 'static,
    ) -> Result<T, Reason> {
        let (reply, result) = oneshot::channel();
        let mut reply = Some(reply);
        let step = move |model: &mut Model| {
            let Some(waiting) = reply.take().filter(|reply| !reply.is_closed()) else {
                return false;
            };
            match step(model).transpose() {
                Some(result) => drop(waiting.send(result)),
                None => reply = Some(waiting),
            }
            reply.is_some()
        };
        self.0.push(
            tenant,
            length,
            Job {
                size: size.max(MIN_SIZE),
                step: Box::new(step),
            },
        )?;
        result.await.unwrap_or(Err(Reason::BackendUnavailable))
    }
}

impl<Model> Drop for Workers<Model> {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.wake.notify_all();
    }
}

impl<Model> Queue<Model> {
    fn new(threads: usize) -> Self {
        Self {
            state: Mutex::new(State {
                short: Lanes(VecDeque::new()),
                long: Lanes(VecDeque::new()),
                closed: false,
            }),
            wake: Condvar::new(),
            threads,
        }
    }

    fn push(&self, tenant: &str, length: Length, job: Job<Model>) -> Result<(), Reason> {
        match length {
            Length::Short => self.state.lock().short.push(tenant, job)?,
            Length::Long => self.state.lock().long.push(tenant, job)?,
        }
        self.wake.notify_one();
        Ok(())
    }

    fn serve(&self, mut model: Model) {
        let mut last = Length::Long;
        while let Some(mut round) = self.next_round(&mut last) {
            while !round.is_empty() {
                // The caller sees a panic as a failed job; the thread must outlive it.
                round.retain_mut(|job| {
                    catch_unwind(AssertUnwindSafe(|| (job.step)(&mut model))).unwrap_or(false)
                });
            }
        }
    }

    /// `last` is the kind of this thread's latest round.
    fn next_round(&self, last: &mut Length) -> Option<Vec<Job<Model>>> {
        let mut state = self.state.lock();
        self.wake.wait_while(&mut state, |state| {
            state.short.is_empty() && state.long.is_empty() && !state.closed
        });
        if state.short.is_empty() || (*last == Length::Short && !state.long.is_empty()) {
            *last = Length::Long;
            state.long.round(self.threads)
        } else {
            *last = Length::Short;
            state.short.round(self.threads)
        }
    }
}

impl<Model> Lanes<Model> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn push(&mut self, tenant: &str, job: Job<Model>) -> Result<(), Reason> {
        match self.0.iter_mut().find(|(owner, _)| owner == tenant) {
            Some((_, lane)) if lane.len() >= LANE => return Err(Reason::Overloaded),
            Some((_, lane)) => lane.push_back(job),
            None => self.0.push_back((tenant.into(), [job].into())),
        }
        Ok(())
    }

    /// Takes no more than one thread's share of what is waiting, so that no other is left idle.
    fn round(&mut self, threads: usize) -> Option<Vec<Job<Model>>> {
        let waiting: usize = self.0.iter().map(|(_, lane)| lane.len()).sum();
        let share = waiting.div_ceil(threads);
        let first = self.take(usize::MAX)?;
        let mut room = ROUND.saturating_sub(first.size);
        let mut round = vec![first];
        while round.len() < share
            && let Some(job) = self.take(room)
        {
            room -= job.size;
            round.push(job);
        }
        Some(round)
    }

    /// The job whose turn it is, if it fits.
    fn take(&mut self, room: usize) -> Option<Job<Model>> {
        let (_, lane) = self.0.front_mut()?;
        let job = lane.pop_front_if(|job| job.size <= room)?;
        if lane.is_empty() {
            self.0.pop_front();
        } else {
            self.0.rotate_left(1);
        }
        Some(job)
    }
}

#[cfg(test)]
mod tests {
    use super::Length::{Long, Short};
    use super::*;

    fn job(size: usize) -> Job<()> {
        Job {
            size,
            step: Box::new(|()| false),
        }
    }

    fn sizes(queue: &Queue<()>, last: &mut Length) -> Vec<usize> {
        let round = queue.next_round(last).unwrap();
        round.iter().map(|job| job.size).collect()
    }

    #[test]
    fn short_work_waits_for_one_round_of_long_work_and_does_not_starve_it() {
        let queue = Queue::new(1);
        let mut last = Long;
        for tenant in ["a", "b", "c", "a", "b", "c"] {
            queue.push(tenant, Long, job(ROUND)).unwrap();
        }
        assert_eq!(sizes(&queue, &mut last), [ROUND]);
        queue.push("quiet", Short, job(600)).unwrap();
        queue.push("a", Short, job(700)).unwrap();
        let rounds = [(); 4].map(|()| sizes(&queue, &mut last));
        assert_eq!(rounds, [[600], [ROUND], [700], [ROUND]]);
    }

    #[test]
    fn a_flood_fills_only_its_own_lane_and_tenants_take_turns() {
        let queue = Queue::new(1);
        let pushed = (0..=LANE)
            .filter(|_| queue.push("flood", Short, job(300)).is_ok())
            .count();
        assert_eq!(pushed, LANE);
        assert_eq!(queue.push("quiet", Short, job(100)), Ok(()));
        assert_eq!(sizes(&queue, &mut Short), [300, 100, 300, 300]);
    }

    #[test]
    fn a_large_job_runs_alone_and_idle_threads_get_their_share() {
        let queue = Queue::new(2);
        for size in [70, 5000, 71, 72, 73] {
            queue.push("t", Short, job(size)).unwrap();
        }
        assert_eq!(
            [(); 4].map(|()| sizes(&queue, &mut Short)),
            [vec![70], vec![5000], vec![71, 72], vec![73]]
        );
    }

    #[tokio::test]
    async fn a_round_takes_its_steps_in_turn_and_outlives_a_panic() {
        let workers = Workers::start(vec![String::new()]).unwrap();
        let (open, gate) = std::sync::mpsc::channel::<()>();
        let writer = |letter| {
            workers.run_in_steps("t", Short, 0, move |seen: &mut String| {
                assert_ne!(letter, '!');
                seen.push(letter);
                Ok((seen.matches(letter).count() == 2).then(|| seen.clone()))
            })
        };
        let holding = workers.run("t", move |_| Ok(gate.recv()));
        let (_, a, failed, b, ()) =
            futures::join!(holding, writer('a'), writer('!'), writer('b'), async {
                drop(open)
            });
        assert_eq!(
            [a, failed, b],
            [
                Ok("aba".into()),
                Err(Reason::BackendUnavailable),
                Ok("abab".into())
            ]
        );
    }
}

//! Starts each job once its inputs are there and a core is ours.

use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use super::runner::{Outcome, Runner};
use super::{early, jobs, precompile};
use crate::model::invocation::Step;
use crate::sys::parallel::Slots;

/// How often to ask for a core while a job is ready. At first our own threads make the machine look busy.
const PATIENCE: Duration = Duration::from_millis(3);

enum State {
    Waiting,
    Running,
    /// Running, but it cannot finish until it is told whether its late input was made.
    Early(Sender<bool>),
    Done(Option<Outcome>),
}

struct Schedule<'a> {
    jobs: &'a [Step],
    prerequisites: Vec<Vec<usize>>,
    states: Vec<State>,
}

/// An outcome is missing for a job that could not be run, or that comes after one that failed.
pub fn run(runner: &Runner, jobs: &[Step], slots: &Slots) -> Vec<Option<Outcome>> {
    let mut schedule = Schedule {
        jobs,
        prerequisites: (0..jobs.len()).map(|index| jobs::prerequisites(jobs, index)).collect(),
        states: jobs.iter().map(|_| State::Waiting).collect(),
    };
    let (report, reports) = mpsc::channel();
    let mut held = Vec::new();
    thread::scope(|scope| {
        loop {
            schedule.release_early_jobs();
            while let Some(index) = schedule.next() {
                let running = schedule.running();
                if running > held.len() && schedule.is_advancing() {
                    let Some(slot) = slots.try_take(running) else { break };
                    held.push(slot);
                }
                let channel = (!schedule.is_ready(index)).then(mpsc::channel);
                let (tell, is_made) = channel.unzip();
                schedule.states[index] = tell.map_or(State::Running, State::Early);
                let (job, report) = (&jobs[index], report.clone());
                let work = move || {
                    let outcome = match is_made {
                        Some(is_made) => early::run(runner, job, is_made),
                        None => precompile::run(runner, job, &jobs[index + 1..]),
                    };
                    let _ = report.send((index, outcome));
                };
                if thread::Builder::new().spawn_scoped(scope, work).is_err() {
                    schedule.states[index] = State::Done(None);
                    schedule.release_early_jobs();
                }
            }
            let Some(extra) = schedule.running().checked_sub(1) else { break };
            held.truncate(extra);
            let wants_a_core = schedule.next().is_some() && extra + 1 < slots.limit();
            let finished =
                if wants_a_core { reports.recv_timeout(PATIENCE).ok() } else { reports.recv().ok() };
            if let Some((index, outcome)) = finished {
                schedule.states[index] = State::Done(outcome);
            }
        }
    });
    let outcome = |state| if let State::Done(outcome) = state { outcome } else { None };
    schedule.states.into_iter().map(outcome).collect()
}

impl Schedule<'_> {
    fn running(&self) -> usize {
        self.states.iter().filter(|state| matches!(state, State::Running | State::Early(_))).count()
    }

    /// Whether some job will finish without another being started.
    fn is_advancing(&self) -> bool {
        self.states.iter().any(|state| matches!(state, State::Running))
    }

    fn has_succeeded(&self, index: usize) -> bool {
        matches!(&self.states[index], State::Done(Some(outcome)) if outcome.status.success())
    }

    /// The driver would run the jobs up to the first that fails, so those still run.
    fn wanted(&self) -> usize {
        let has_failed =
            |index: &usize| matches!(self.states[*index], State::Done(_)) && !self.has_succeeded(*index);
        (0..self.jobs.len()).find(has_failed).unwrap_or(self.jobs.len())
    }

    fn is_ready(&self, index: usize) -> bool {
        self.prerequisites[index].iter().all(|earlier| self.has_succeeded(*earlier))
    }

    fn next(&self) -> Option<usize> {
        let can_start_early = |index: usize| {
            let job = &self.jobs[index];
            matches!(self.prerequisites[index][..], [producer] if jobs::can_start_beside(job, &self.jobs[producer]))
                && early::is_possible(job)
        };
        let mut waiting = (0..self.wanted()).filter(|index| matches!(self.states[*index], State::Waiting));
        waiting.find(|index| self.is_ready(*index) || can_start_early(*index))
    }

    fn release_early_jobs(&mut self) {
        let wanted = self.wanted();
        for index in 0..self.jobs.len() {
            if let State::Early(tell) = &self.states[index]
                && (index > wanted || self.is_ready(index))
            {
                let _ = tell.send(index < wanted);
                self.states[index] = State::Running;
            }
        }
    }
}

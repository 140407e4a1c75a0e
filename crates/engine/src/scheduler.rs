//! The schedule. The heartbeat only prompts a look at the stored due times, so nothing depends on
//! a tick arriving on time, and work missed during sleep or downtime runs once.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, task::JoinHandle};
use tokio_cron_scheduler::{Job, JobScheduler};
use tokio_util::sync::DropGuard;

use crate::{
    Engine, Error, Finding, Result, RunStatus, StartedPurge, StartedRun, Time,
    alerts::Way,
    health::Noted,
    home::{Lock, vault::Secrets},
    listener,
    settings::{Current, LISTENER},
};

const HEARTBEAT: &str = "*/2 * * * * *";
/// The heartbeat follows the wall clock, and so falls silent when that is set back.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LOCK: &str = "scheduler";
const ALERTS_EVERY: Duration = Duration::from_secs(10);
const PULSE_EVERY: Duration = Duration::from_mins(1);
const LOOK_OUTSIDE_EVERY: Duration = Duration::from_mins(5);

pub enum Listen {
    IfSwitchedOn,
    Always,
    /// Not being able to at the start is then an error.
    At(String),
}

/// What one process has going. Dropping it hands the schedule over.
#[derive(Default)]
pub struct Duties {
    listening: Option<(String, DropGuard)>,
    lock: Option<Lock>,
    alerted: Last,
    pulsed: Last,
    looked_outside: Last,
}

/// When a chore was last started.
#[derive(Default)]
struct Last(Option<Time>);

impl Last {
    /// It goes by the engine's clock, so a sleep counts.
    fn renew(&mut self, every: Duration, now: Time) -> bool {
        let is_due = self.0.is_none_or(|last| !(last..last + every).contains(&now));
        if is_due {
            self.0 = Some(now);
        }
        is_due
    }
}

impl Engine {
    /// Runs the schedule, the alerts and the listener whenever this process holds the home's scheduler
    /// lock, until [`Engine::shut_down`].
    pub async fn serve(&self, listen: Listen) -> Result<()> {
        let mut duties = Duties::default();
        if let Listen::At(address) = &listen {
            listener::check_address(address).await?;
            self.listen(&mut duties, &listen).await?;
        }
        let broken = |cause| Error::failed(format!("The scheduler's heartbeat failed: {cause}."));
        let beat = Arc::new(Notify::new());
        let pulse = Arc::clone(&beat);
        let mut heartbeat = JobScheduler::new().await.map_err(broken)?;
        heartbeat.add(Job::new(HEARTBEAT, move |_, _| pulse.notify_one()).map_err(broken)?).await.map_err(broken)?;
        heartbeat.start().await.map_err(broken)?;

        let mut last_fault = None;
        while !self.stopping.is_cancelled() {
            // The schedule goes on without the listener, whose absence is a problem like any other.
            let deaf = self.listen(&mut duties, &listen).await.err().map(|error| Finding::new("listener", None, error));
            let noted = if duties.lock.is_some() { Noted::Listener.store(&self.home, deaf.as_slice()) } else { Ok(()) };
            let fault = self.beat(&mut duties).await.and(noted).err().map(|error| error.to_string());
            if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
                tracing::error!("{fault}");
            }
            last_fault = fault;
            self.stopping.run_until_cancelled(tokio::time::timeout(LONGEST_PAUSE, beat.notified())).await;
        }
        heartbeat.shutdown().await.map_err(broken)
    }

    fn holds_lock(&self, duties: &mut Duties) -> Result<bool> {
        if duties.lock.is_none() {
            duties.lock = self.home.try_lock(LOCK)?.inspect(|_| tracing::info!("This process now runs the schedule."));
        }
        Ok(duties.lock.is_some())
    }

    /// One heartbeat: starts what is due, unless another holds the scheduler lock. The work goes on
    /// whether or not anyone waits for it.
    pub async fn beat(&self, duties: &mut Duties) -> Result<Vec<JoinHandle<()>>> {
        let (mut started, now) = (Vec::new(), self.now());
        if !self.holds_lock(duties)? {
            return Ok(started);
        }
        // Health is taken before anything starts, or a long silence would go unreported.
        let mut noted = Ok(());
        if duties.alerted.renew(ALERTS_EVERY, now) {
            noted = self.recent_health().and_then(|health| self.note_alerts(&health));
            started.push(self.chore(|engine| async move { engine.tell_alerts().await }));
        }
        started.extend(self.start_due_runs().await?.into_iter().map(|run| self.tasks.spawn(log_outcome(run))));
        started.extend(self.start_due_purge().await?.map(|purge| self.tasks.spawn(log_receipt(purge))));
        if duties.looked_outside.renew(LOOK_OUTSIDE_EVERY, now) {
            started.push(self.chore(|engine| async move { engine.look_outside().await }));
        }
        // It comes last, so the monitor also notices a process that is alive but cannot do its work.
        noted?;
        if duties.pulsed.renew(PULSE_EVERY, now) {
            started.push(self.chore(|engine| async move {
                let failed = |error: Error| error.in_place("The heartbeat failed").remedy("Check heartbeat_url.");
                engine.send_by(Way::Heartbeat, "", "").await.map_err(failed)
            }));
        }
        Ok(started)
    }

    fn chore<Work>(&self, work: impl FnOnce(Self) -> Work) -> JoinHandle<()>
    where
        Work: Future<Output = Result<()>> + Send + 'static,
    {
        let work = self.stopping.clone().run_until_cancelled_owned(work(self.clone()));
        self.tasks.spawn(async {
            if let Some(Err(error)) = work.await {
                tracing::warn!("{error}");
            }
        })
    }

    async fn listen(&self, duties: &mut Duties, listen: &Listen) -> Result<()> {
        if !self.holds_lock(duties)? {
            return Ok(());
        }
        let saved = self.home.state.read(|state| Current::plain(state, LISTENER))?;
        let settings = saved.settings(listener::KINDS, &Secrets::new())?;
        let wanted = match listen {
            Listen::At(address) => Some(address.clone()),
            _ => (settings.enabled || matches!(listen, Listen::Always)).then_some(settings.address),
        };
        // The old socket gets until the next heartbeat to close, since the new one may need its port.
        if duties.listening.take_if(|(address, _)| wanted.as_ref() != Some(address)).is_some() {
            return Ok(());
        }
        if let Some(address) = wanted.filter(|_| duties.listening.is_none()) {
            let (socket, stop) = (listener::bind(&address).await?, self.stopping.child_token());
            tracing::info!("Listening on {}.", socket.local_addr().map_or(address.clone(), |bound| bound.to_string()));
            self.tasks.spawn(listener::serve(self.clone(), socket, stop.clone()));
            duties.listening = Some((address, stop.drop_guard()));
        }
        Ok(())
    }

    /// Whether any process runs this home's schedule.
    pub(crate) fn is_scheduled(&self) -> Result<bool> {
        Ok(self.home.try_lock(LOCK)?.is_none())
    }
}

async fn log_outcome(run: StartedRun) {
    match run.finished().await {
        Ok(run) if run.status == RunStatus::Succeeded => {
            tracing::info!(drain = run.drain, rows = run.rows, bytes = run.bytes, "Run succeeded.")
        }
        Ok(run) => {
            tracing::warn!(drain = run.drain, rows = run.rows, "Run {}. {}", run.status, run.error.unwrap_or_default())
        }
        Err(error) => tracing::error!("{error}"),
    }
}

async fn log_receipt(purge: StartedPurge) {
    match purge.finished().await {
        Ok(receipt) => {
            let (rows, files, status) = (receipt.report.rows, receipt.report.files, receipt.status);
            match receipt.error.or(receipt.report.problems.into_iter().next()) {
                None => tracing::info!(rows, files, "Purge {status}."),
                Some(problem) => tracing::warn!(rows, files, "Purge {status}. {problem}"),
            }
        }
        Err(error) => tracing::error!("{error}"),
    }
}

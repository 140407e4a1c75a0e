//! The admin's own home, and the sample home while the window shows that instead.

use std::sync::{Mutex, MutexGuard, PoisonError};

use steward_engine::{Engine, Listen, Options, Result};
use tauri::{AppHandle, Emitter, async_runtime::spawn};

pub struct Homes {
    app: AppHandle,
    /// If it cannot be opened, every command answers with the reason, and the window shows that.
    pub own: Result<Engine>,
    sample: Mutex<Option<Engine>>,
}

impl Homes {
    pub fn open(app: AppHandle, options: Options) -> Self {
        let own = Engine::open(options).inspect(|engine| keep_running(&app, engine));
        Self { app, own, sample: Mutex::default() }
    }

    /// The one that the window shows.
    pub fn shown(&self) -> Result<Engine> {
        self.sample().clone().map_or_else(|| self.own.clone(), Ok)
    }

    pub async fn enter_sample(&self) -> Result<()> {
        self.leave_sample().await;
        let sample = self.own.clone()?.open_sample()?;
        keep_running(&self.app, &sample);
        *self.sample() = Some(sample);
        Ok(())
    }

    pub async fn leave_sample(&self) {
        let sample = self.sample().take();
        if let Some(sample) = sample {
            sample.shut_down().await;
        }
    }

    pub async fn shut_down(&self) {
        self.leave_sample().await;
        if let Ok(own) = &self.own {
            own.shut_down().await;
        }
    }

    fn sample(&self) -> MutexGuard<'_, Option<Engine>> {
        self.sample.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs the home's schedule, and tells the window whenever the home changes.
fn keep_running(app: &AppHandle, engine: &Engine) {
    let (app, engine) = (app.clone(), engine.clone());
    spawn(async move {
        let (served, ()) =
            tokio::join!(engine.serve(Listen::IfSwitchedOn), engine.watch(|| _ = app.emit("changed", ())));
        // The window shows that the schedule has stopped; this says why.
        if let Err(error) = served {
            eprintln!("{error}");
        }
    });
}

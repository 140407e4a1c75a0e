//! The tray, which outlives the window: it shows the home's health, and notifies of changes in it.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use steward_engine::Engine;
use tauri::{
    AppHandle, Emitter, Manager,
    async_runtime::spawn,
    include_image,
    menu::{MenuBuilder, MenuItem},
    tray::TrayIconBuilder,
};
use tauri_plugin_notification::NotificationExt;

const LOOKS_EVERY: Duration = Duration::from_secs(5);

pub static HAS_UNSAVED_EDITS: AtomicBool = AtomicBool::new(false);

pub fn show_window(app: &AppHandle) {
    if let Some(window) = app.get_webview_window("main") {
        _ = window.show().and(window.unminimize()).and(window.set_focus());
    }
}

/// With unsaved edits, the window asks first.
fn quit(app: &AppHandle) {
    if HAS_UNSAVED_EDITS.load(Ordering::Relaxed) {
        show_window(app);
        _ = app.emit("quitting", ());
    } else {
        app.exit(0);
    }
}

pub fn start(app: &AppHandle, engine: Engine) -> tauri::Result<()> {
    let status = MenuItem::new(app, "Steward", false, None::<&str>)?;
    let menu = MenuBuilder::new(app)
        .item(&status)
        .separator()
        .text("open", "Open Steward")
        .text("quit", "Quit and stop the schedule");
    let (well, unwell) = (include_image!("icons/32x32.png"), include_image!("icons/attention.png"));
    let tray = TrayIconBuilder::new()
        .icon(well.clone())
        .menu(&menu.build()?)
        .on_menu_event(|app, event| if event.id == "quit" { quit(app) } else { show_window(app) })
        .build(app)?;

    let app = app.clone();
    spawn(async move {
        let mut shown = None;
        loop {
            let problems = engine.recent_health().map_or(1, |health| health.problems.len());
            if shown.replace(problems) != Some(problems) {
                let (icon, words) = match problems {
                    0 => (&well, "All is well".into()),
                    1 => (&unwell, "1 thing needs attention".into()),
                    _ => (&unwell, format!("{problems} things need attention")),
                };
                _ = status.set_text(&words).and(tray.set_tooltip(Some(&words))).and(tray.set_icon(Some(icon.clone())));
            }
            _ = engine.notify(|subject, text| _ = app.notification().builder().title(subject).body(text).show()).await;
            tokio::time::sleep(LOOKS_EVERY).await;
        }
    });
    Ok(())
}
